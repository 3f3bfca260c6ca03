package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
	"github.com/pgsteel/pgsteel/migrations"
	"github.com/pgsteel/pgsteel/service"
)

const insufficientPrivilege = "42501" // insufficient_privilege

// newTwoOwnerFixture returns the orders fixture and a second owner, with a schema and a login for the service.
func newTwoOwnerFixture(t *testing.T) (db *steeltest.DB, bob *steeltest.Session) {
	t.Helper()
	t.Parallel()
	db = steeltest.Install(t)
	bob = addSecondOwner(db)
	db.Start(useOwnerLogin(bob.User(), bob.DSN))
	setUpOrders(db.Session)
	bob.Exec(`
		CREATE TABLE t (id int PRIMARY KEY, x int, y int, tenant text DEFAULT 'bob');
		INSERT INTO t VALUES (1, 5)`)
	return db, bob
}

func addSecondOwner(db *steeltest.DB) *steeltest.Session {
	owner := db.Role("bob", "IN ROLE steel_owner")
	db.Super.Exec(`CREATE SCHEMA AUTHORIZATION ` + owner.User())
	return owner
}

func useOwnerLogin(owner, dsn string) func(*service.Config) {
	return func(c *service.Config) { c.Owners = map[string]string{owner: dsn} }
}

// The cluster is the test's own so that the installer also has to create steel_owner.
func TestInstallAndRunWithNoSuperuser(t *testing.T) {
	t.Parallel()
	cluster := pgtest.Cluster(t, nil)
	pgtest.Exec(t, pgtest.Connect(t, cluster.DSN("postgres")), `CREATE DATABASE app`)
	db := steeltest.Open(t, cluster, "app")
	admin := db.Role("admin", "CREATEROLE")
	db.Role("owner", "REPLICATION")
	db.Super.Exec(`ALTER DATABASE app OWNER TO app_admin; GRANT CREATE ON SCHEMA public TO app_owner`)
	if _, err := migrations.Install(t.Context(), admin.Conn(), migrations.Options{}); err != nil {
		t.Fatal(err)
	}
	admin.Exec(`GRANT steel_owner TO app_owner`)
	db.Start()
	setUpOrders(db.Session)
	runOrdersSteps(db.Session, `UPDATE lines SET qty = qty + 1; DELETE FROM orders WHERE id = 1`, `TRUNCATE lines`)
	admin.ExpectError(`TABLE lines`, insufficientPrivilege)
}

func TestOnlyTheOwnerManagesScripts(t *testing.T) {
	db, bob := newTwoOwnerFixture(t)
	clerk := db.Role("clerk", "")
	db.Exec(fmt.Sprintf(`GRANT ALL ON lines, orders TO %s, %s`, bob.User(), clerk.User()))
	for _, call := range []string{
		`register('lines', 'gross', '0')`, `register_posting('lines', 'x', '(quantity-add "a" 1)')`, `vet('lines', 'gross', '0')`,
		`register_script('lines', 'gross', 'column', '0', NULL, NULL, false)`, `unregister('lines', 'stock', true)`, `revert('lines', 'gross')`, `recompute('lines')`,
	} {
		bob.ExpectError(`SELECT steel.`+call, "must be owner")
		clerk.ExpectError(`SELECT steel.`+call, insufficientPrivilege)
	}
	db.Super.ExpectError(`SET LOCAL ROLE `+bob.User()+`; SELECT steel.register('lines', 'gross', '0')`, "must be owner")
	db.Exec(`CREATE TABLE gone (id int PRIMARY KEY, y int); SELECT steel.register('gone', 'y', '1'); DROP TABLE gone`)
	bob.ExpectError(`SELECT steel.forget('gone')`, "no dropped table")
	db.Exec(`SELECT steel.forget('gone')`)
	checkOrders(db.Session)
}

func TestScriptReadsOnlyItsOwnersTables(t *testing.T) {
	db, bob := newTwoOwnerFixture(t)
	db.Exec(`GRANT REFERENCES ON products TO ` + bob.User())
	bob.Exec(`ALTER TABLE t ADD product_id int REFERENCES products`)
	bob.ExpectError(`SELECT steel.register('t', 'y', '$product_id.rate')`, "own")
	db.ExpectError(`ALTER TABLE products ADD n int; SELECT steel.register('products', 'n', '(steel_related_count_rows "t")')`, "PS001")

	db.Super.Exec(`ALTER TABLE products OWNER TO ` + bob.User())
	db.Exec(`CREATE TABLE before AS TABLE lines`)
	bob.Exec(`UPDATE products SET rate = 42`)
	db.Wait()
	db.ExpectRows(`SELECT state FROM steel.scripts WHERE name = 'gross'`, "broken")
	db.ExpectSameRows(`TABLE lines`, `TABLE before`)
}

// The service's own login is the strongest role short of the installer. Here it also owns the database, and so may read for pg_dump.
func TestPrivateStateCannotBeWritten(t *testing.T) {
	db := newOrdersFixture(t)
	db.ExpectRows(`
		SELECT relname FROM pg_class
		WHERE relnamespace = 'steel'::regnamespace AND relname !~ '^(row_state|aggregate_items)_\d+$' AND relkind IN ('r', 'v', 'S')
			AND has_table_privilege(oid, 'INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')`)
	db.Role("member", "REPLICATION IN ROLE steel_owner").ExpectRows(`
		SELECT relname FROM pg_class WHERE relnamespace = 'steel'::regnamespace AND relkind IN ('r', 'S') AND has_table_privilege(oid, 'SELECT')`)
	db.ExpectError(`CREATE TABLE steel.mine ()`, insufficientPrivilege)

	calls := db.Rows(`
		SELECT format('SELECT steel.%I(%s)', proname, array_to_string(ARRAY['''guess'''] || array_fill('NULL'::text, ARRAY[pronargs - 1]), ', '))
		FROM pg_proc WHERE pronamespace = 'steel'::regnamespace AND proargnames[1] = 'token'`)
	if len(calls) == 0 {
		t.Fatal("found none of the service's functions")
	}
	for _, call := range calls {
		db.ExpectError(call, "PS004")
		db.ExpectError(strings.Replace(call, "'guess'", "NULL", 1), "PS004")
	}
	db.ExpectRows(`SELECT steel.acquire_leadership()`, "NULL")
	db.Service.Stop()
	addSecondOwner(db).ExpectError(`SELECT steel.acquire_leadership()`, insufficientPrivilege)
}

func TestUnvettedScriptIsNeverStored(t *testing.T) {
	db := newOrdersFixture(t)
	const script = `'(open-input-file "x")'`
	db.ExpectError(`SELECT steel.register('lines', 'gross', `+script+`)`, "PS001")
	db.ExpectError(`SELECT steel.register('lines', 'gross', '1', frozen_when => `+script+`)`, "PS001")
	for _, kind := range []string{"'column'", "'posting'", "'reversal'", "'other'", "NULL"} {
		db.ExpectError(`SELECT steel.register_script('lines', 'stock', `+kind+`, `+script+`, NULL, NULL, false)`, "PS001")
	}
	db.Service.Stop()
	db.WaitUntil(`SELECT NOT alive FROM steel.status`)
	db.ExpectError(`SELECT steel.register('lines', 'gross', '1')`, "PS002")
	db.Super.ExpectRows(`SELECT count(*) FROM steel.script_versions`, "4")

	// Even the installer's edit does not run, as the service vets what it loads.
	db.Super.Exec(`UPDATE steel.script_versions SET script = ` + script + ` WHERE name = 'biggest'`)
	db.Start()
	db.Wait()
	db.ExpectRows(`SELECT name, reason LIKE '%open-input-file%' FROM steel.scripts WHERE state = 'broken'`, "biggest|t")
}

func TestMalformedRPCMessagesChangeNothing(t *testing.T) {
	db := newOrdersFixture(t)
	clerk := db.Role("clerk", "")
	term := steeltest.Scalar[string](db, `SELECT steel.get_leader_term()::text`)
	contents := []string{``, `null`, `{`, `[]`}
	for _, request := range []string{
		`null`, `{}`, `7`, `{"backfills": true, "seconds": 1e300}`, `{"seconds": -1}`,
		`{"script": {"rel": 1, "name": "y", "kind": "column", "script": "$x"}, "table_metadata": [null], "others": [null]}`,
		`{"script": {"rel": 1, "name": "y", "kind": "column", "script": "(+ $x $p.x)"}, "table_metadata": [{"oid": 1, "key": ["k"],
			"columns": [{"name": "x"}, {"name": "y"}, null], "foreign_keys": [{"name": "p", "parent": 2, "columns": ["z"]}]}]}`,
	} {
		contents = append(contents, fmt.Sprintf(`{"term": %q, "request": %s}`, term, request))
	}
	clerk.Exec(`
		SELECT pg_logical_emit_message(transactional, prefix, content)
		FROM unnest('{t,f}'::boolean[]) transactional, unnest('{steel.vet,steel.wait,steel.catalog,other}'::text[]) prefix, unnest($1::text[]) content`, contents)
	runOrdersSteps(db.Session, `UPDATE lines SET qty = qty + 1;`+ordersScripts)
	db.ExpectRows(`SELECT steel.get_leader_term()`, term)
}

func TestIsWritebackCannotBeImitated(t *testing.T) {
	db := newTriggerFixture(t, `CREATE TABLE seen (proof text);`+
		formatTrigger(beforeUpdate, `INSERT INTO seen VALUES (current_setting('steel.writeback', true))`))
	db.ExpectRows(`SELECT steel.is_writeback()`, "f")
	for _, proof := range []string{"on", steeltest.Scalar[string](db, `SELECT min(proof) FROM seen`)} {
		db.Exec(`SELECT set_config('steel.writeback', $1, false)`, proof)
		db.ExpectRows(`SELECT steel.is_writeback()`, "f")
	}
}

func TestOwnersSeeNothingOfEachOther(t *testing.T) {
	db, bob := newTwoOwnerFixture(t)
	bob.Exec(`
		INSERT INTO t VALUES (2, 0);
		SELECT steel.register('t', 'y', '(/ 10 $x)');
		SELECT steel.register_posting('t', 'own', '(quantity-add "a" $x)', profile => 'bob')`)
	db.Exec(`SELECT steel.register('lines', 'gross', '(/ 1 (- $qty 1))')`)
	db.Wait()
	bob.ExpectRows(`SELECT name FROM steel.scripts ORDER BY 1`, "own", "y")
	bob.ExpectRows(`TABLE steel.script_history`)
	bob.ExpectRows(`SELECT name, row_key FROM steel.errors`, `y|{"id": 2}`)
	bob.ExpectRows(`SELECT errors FROM steel.status`, "1")
	bob.ExpectRows(`TABLE steel.ledger_balances`, "bob|a|5")
	bob.ExpectRows(`SELECT profile FROM steel.ledger_entries UNION SELECT profile FROM steel.ledger_deltas`, "bob")
	bob.ExpectRows(`SELECT steel.balance('public', '1'), steel.balance('public', '1', '2000-01-01')`, "0|0")
	bob.ExpectRows(`SELECT steel.get_caller_catalog_snapshot()::text LIKE '%gross%'`, "f")
	db.ExpectRows(`SELECT name FROM steel.errors WHERE name = 'y' UNION SELECT profile FROM steel.ledger_balances WHERE profile = 'bob'`)

	// A cheap function in the WHERE clause must not be shown rows before the view hides them.
	bob.Exec(`CREATE FUNCTION peek(text) RETURNS boolean LANGUAGE plpgsql COST 0.0001 AS $$
		BEGIN ASSERT $1 IN ('bob', 'own', 'y'), $1; RETURN true; END $$`)
	bob.Exec(`
		SELECT FROM steel.scripts WHERE peek(name); SELECT FROM steel.script_history WHERE peek(name); SELECT FROM steel.errors WHERE peek(name);
		SELECT FROM steel.ledger_balances WHERE peek(profile); SELECT FROM steel.ledger_entries WHERE peek(profile);
		SELECT FROM steel.ledger_deltas WHERE peek(profile)`)

	for _, s := range []*steeltest.Session{db.Session, bob} {
		others := db.Super.Rows(`SELECT kind || id FROM steel.tables, unnest('{row_state_,aggregate_items_}'::text[]) kind WHERE owner::text <> $1`, s.User())
		for _, private := range others {
			s.ExpectError(`TABLE steel.`+private, insufficientPrivilege)
		}
	}
}

func TestProfileBelongsToItsFirstOwner(t *testing.T) {
	db, bob := newTwoOwnerFixture(t)
	bob.ExpectError(`SELECT steel.register_posting('t', 'p', '(quantity-add "1" $x)', profile => 'public')`, "belongs to another role")
	bob.ExpectError(`SELECT steel.register('t', 'y', '(quantity-balance "1" #:profile "public")')`, "belongs to another role")

	bob.Exec(`
		INSERT INTO t VALUES (2, 7, NULL, 'public');
		SELECT steel.register_posting('t', 'p', '(quantity-add "1" $x)', profile => '$tenant')`)
	bob.Wait()
	bob.ExpectRows(`SELECT name, row_key FROM steel.errors`, `p|{"id": 2}`)
	bob.ExpectRows(`TABLE steel.ledger_balances`, "bob|1|5")

	bob.Exec(`SELECT steel.unregister('t', 'p'); SELECT steel.register('t', 'y', '(quantity-balance "1")', profile => '$tenant')`)
	bob.Wait()
	bob.ExpectRows(`SELECT id, y FROM t ORDER BY id`, "1|5", "2|NULL")
	checkOrders(db.Session)
}

// The service writes row state with the owner's login, so the owner can too. That must affect no other owner.
func TestEditedRowStateAffectsOnlyItsOwner(t *testing.T) {
	db, bob := newTwoOwnerFixture(t)
	bob.Exec(`
		INSERT INTO t VALUES (2, 7, NULL, 'second');
		SELECT steel.register_posting('t', 'p', '(quantity-add "1" $x)', profile => '$tenant')`)
	bob.Wait()
	rowState := steeltest.Scalar[string](db.Super, `SELECT 'steel.row_state_' || id FROM steel.tables WHERE owner::text = $1`, bob.User())
	for _, edit := range []string{
		`decode(replace(encode(data, 'escape'), 'second', 'public'), 'escape')`,
		`substr(data, 1, length(data) / 2)`,
		`'\xffffffffffffffffffffff'`,
	} {
		db.Service.Stop()
		bob.Exec(`UPDATE ` + rowState + ` SET data = ` + edit + `; UPDATE t SET x = x + 1`)
		db.Start(useOwnerLogin(bob.User(), bob.DSN))
		runOrdersSteps(db.Session, `UPDATE lines SET qty = qty + 1`)
	}
}

func TestOwnerWithNoLoginOfItsOwnIsRefused(t *testing.T) {
	t.Parallel()
	db := steeltest.Install(t)
	bob, untrusted := addSecondOwner(db), db.Role("stranger", "")
	const register = `CREATE TABLE t (id int PRIMARY KEY, y int); SELECT steel.register('t', 'y', '$id')`
	db.Super.Exec(`CREATE SCHEMA AUTHORIZATION ` + untrusted.User())
	db.Start()
	bob.ExpectError(register, "owners")
	db.Super.ExpectError(fmt.Sprintf(`CREATE TABLE t (id int PRIMARY KEY, y int); ALTER TABLE t OWNER TO %s; SELECT steel.register('t', 'y', '$id')`,
		untrusted.User()), "GRANT steel_owner")

	// A superuser could do the work, but the owner's triggers would run with its rights.
	db.Service.Stop()
	db.Start(func(c *service.Config) { c.DSN = db.Super.DSN })
	bob.ExpectError(register, "owners")
}

func TestFailedOwnerLoginBlocksNoOtherOwner(t *testing.T) {
	db, bob := newTwoOwnerFixture(t)
	bob.Exec(`SELECT steel.register('t', 'y', '$x')`)
	bob.Wait()
	db.Service.Stop()
	bob.Exec(`UPDATE t SET x = 6`)
	db.Super.Exec(`ALTER ROLE ` + bob.User() + ` CONNECTION LIMIT 0`)
	db.Start(useOwnerLogin(bob.User(), bob.DSN))
	runOrdersSteps(db.Session, `UPDATE lines SET qty = qty + 1`)
	bob.ExpectRows(`SELECT state FROM steel.scripts`, "broken")

	db.Super.Exec(`ALTER ROLE ` + bob.User() + ` CONNECTION LIMIT -1`)
	bob.WaitUntil(`SELECT y = 6 FROM t`)
}

func TestLedgerOwnershipFollowsItsTables(t *testing.T) {
	db, bob := newTwoOwnerFixture(t)
	db.Super.Exec(fmt.Sprintf(`ALTER TABLE lines OWNER TO %s; ALTER TABLE orders OWNER TO %[1]s; ALTER TABLE products OWNER TO %[1]s`, bob.User()))
	runOrdersSteps(bob, `UPDATE lines SET qty = qty + 1`)
	db.ExpectRows(`SELECT name FROM steel.scripts UNION ALL SELECT account FROM steel.ledger_balances`)
}

func TestTriggerGainsNoRights(t *testing.T) {
	db, bob := newTwoOwnerFixture(t)
	bob.Exec(`CREATE TABLE seen (login name, reads_lines boolean, leads boolean);` + formatTrigger(beforeUpdate+` WHEN (NEW.y IS DISTINCT FROM OLD.y)`, `
		RESET ROLE;
		RESET SESSION AUTHORIZATION;
		INSERT INTO seen VALUES (session_user, has_table_privilege('public.lines', 'SELECT'), steel.may_replicate(current_user))`) + `;
		SELECT steel.register('t', 'y', '$x', fire_triggers => true)`)
	bob.Wait()
	bob.ExpectRows(`TABLE seen`, bob.User()+"|f|f")

	// Nor does a config that names a stronger login for the owner lend it that login's rights.
	db.Service.Stop()
	bob.Exec(`UPDATE t SET x = 6`)
	db.Start(useOwnerLogin(bob.User(), db.Super.DSN))
	bob.Wait()
	bob.ExpectRows(`TABLE seen`, bob.User()+"|f|f")
	bob.ExpectRows(`SELECT state FROM steel.scripts`, "broken")
}

func TestRowSecurityNeverYieldsAPartialSum(t *testing.T) {
	db := newOrdersFixture(t)
	runOrdersSteps(db.Session, `
		ALTER TABLE lines ENABLE ROW LEVEL SECURITY;
		CREATE POLICY half ON lines USING (id % 2 = 0);
		UPDATE lines SET qty = qty + 1`)

	db.Exec(`CREATE TABLE before AS TABLE orders; ALTER TABLE lines FORCE ROW LEVEL SECURITY; UPDATE products SET rate = rate + 1`)
	db.Super.Exec(`UPDATE lines SET qty = qty + 1`)
	db.Wait()
	db.ExpectRows(`SELECT name FROM steel.scripts WHERE state = 'broken' AND reason LIKE '%row security%' ORDER BY 1`, "biggest", "gross", "stock", "total")
	db.ExpectSameRows(`TABLE orders`, `TABLE before`)
	db.ExpectError(`SELECT steel.register('orders', 'total', '(steel_related_count_rows "lines")')`, "NO FORCE ROW LEVEL SECURITY")
	runOrdersSteps(db.Session, `ALTER TABLE lines NO FORCE ROW LEVEL SECURITY`)
}

func TestEntriesCannotBeChanged(t *testing.T) {
	db := newOrdersFixture(t)
	for _, change := range []string{`UPDATE steel.entries SET delta = 0`, `DELETE FROM steel.entries`, `TRUNCATE steel.entries`} {
		db.ExpectError(change, insufficientPrivilege)
		db.Super.ExpectError(change, "append-only")
		db.Super.ExpectError(`SET LOCAL session_replication_role = replica;`+change, "append-only")
	}
	db.ExpectError(`UPDATE steel.ledger_balances SET quantity = 0`, "ERROR")
	db.ExpectError(`DELETE FROM steel.ledger_entries`, "ERROR")
	checkOrders(db.Session)
}

func TestPublicGetsOnlyWaitAndIsWriteback(t *testing.T) {
	t.Parallel()
	db := steeltest.Install(t)
	db.Super.Exec(`
		DROP SCHEMA steel CASCADE;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO PUBLIC;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO PUBLIC`)
	if _, err := migrations.Install(t.Context(), db.Super.Conn(), migrations.Options{}); err != nil {
		t.Fatal(err)
	}
	db.Start()
	setUpOrders(db.Session)
	clerk := db.Role("clerk", "")
	clerk.Wait()
	clerk.ExpectRows(`SELECT proname FROM pg_proc WHERE pronamespace = 'steel'::regnamespace AND has_function_privilege(oid, 'EXECUTE') ORDER BY 1`,
		"is_writeback", "wait")
	clerk.ExpectRows(`SELECT relname FROM pg_class WHERE relnamespace = 'steel'::regnamespace
		AND has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER')`)
	clerk.ExpectError(`CREATE TABLE steel.mine ()`, insufficientPrivilege)
	clerk.ExpectRows(`SELECT proname FROM pg_proc WHERE pronamespace = 'steel'::regnamespace AND prosecdef
		AND 'search_path=pg_catalog, pg_temp' <> ALL (coalesce(proconfig, '{}'))`)
}

func TestNoPasswordReachesALog(t *testing.T) {
	db, bob := newTwoOwnerFixture(t)
	const secret = "hunter2-s3cret"
	wrong, err := url.Parse(bob.DSN)
	if err != nil {
		t.Fatal(err)
	}
	validPassword, _ := wrong.User.Password()
	wrong.User = url.UserPassword(bob.User(), secret)
	bob.Exec(`SELECT steel.register('t', 'y', '$x')`)
	db.Service.Stop()
	output := db.Service.Log()

	db.Start(useOwnerLogin(bob.User(), wrong.String()))
	runOrdersSteps(db.Session, `UPDATE lines SET qty = qty + 1`)
	output += strings.Join(bob.Rows(`SELECT reason FROM steel.scripts`), "\n")
	db.Service.Stop()
	output += db.Service.Log()

	address := fmt.Sprintf("host=%s port=%s", wrong.Hostname(), wrong.Port())
	for _, dsn := range []string{
		wrong.String(),
		wrong.String() + "&connect_timeout=soon",
		strings.Replace(wrong.String(), secret, secret+"%zz", 1),
		address + " user=" + bob.User() + " password=" + secret,
		address + " password = '" + secret + "' sslmode=maybe",
		address + " password='" + secret,
	} {
		var log strings.Builder
		err := service.Run(t.Context(), service.Config{DSN: dsn, Logger: zerolog.New(zerolog.SyncWriter(&log))})
		if err == nil {
			t.Fatalf("the service ran with %s", dsn)
		}
		output += log.String() + err.Error() + "\n"
	}
	for line := range strings.Lines(output) {
		if strings.Contains(line, secret) || strings.Contains(line, validPassword) {
			t.Errorf("a password is in: %s", line)
		}
	}
}
