package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// pricedLines has a script for net, and more rows than a replacement's dry run reads.
const pricedLines = `
	CREATE TABLE lines (id int PRIMARY KEY, qty int, price numeric, net numeric(14,2), gross numeric(14,2));
	INSERT INTO lines SELECT i, i % 7, i * 0.125 FROM generate_series(1, 300) i;
	SELECT steel.register('lines', 'net', '(* $qty $price)')`

func expectNet(t *testing.T, db *steeltest.DB, expression string) {
	t.Helper()
	db.ExpectSameRows(`SELECT id, net FROM lines`, `SELECT id, (`+expression+`)::numeric(14,2) FROM lines`)
}

func TestRegisterIsPartOfTheCallersTransaction(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `BEGIN;`+pricedLines+`; ROLLBACK`)
	db.ExpectRows(`SELECT name FROM steel.scripts`)

	db.Exec(`BEGIN;` + pricedLines)
	db.ExpectRows(`SELECT state, (SELECT count(net) FROM lines) FROM steel.scripts`, "backfilling|0")
	db.Exec(`SAVEPOINT s; SELECT steel.register('lines', 'gross', '1'); ROLLBACK TO s; INSERT INTO lines VALUES (0, 2, 2.5)`)
	execAndWait(t, db, `COMMIT`)
	expectNet(t, db, `qty * price`)
	db.ExpectRows(`SELECT count(gross) FROM lines`, "0")
	db.ExpectRows(`SELECT table_name, name, script, state, reason, progress = 1, reads, registered_by = current_user, registered_at < now() FROM steel.scripts`,
		"lines|net|(* $qty $price)|live|NULL|t|{lines.qty,lines.price}|t|t")
	db.ExpectRows(`SELECT alive, errors, backfilling, broken, lag_bytes >= 0, retained_bytes >= 0 FROM steel.status`, "t|0|0|0|t|t")
}

func TestRegisteringAgainAndRecomputingRewriteNothing(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, pricedLines, `CREATE TABLE before AS SELECT id, xmin::text AS written, (SELECT version FROM steel.scripts) FROM lines`)
	execAndWait(t, db, `SELECT steel.register('lines', 'net', '(* $qty $price)')`, `SELECT steel.recompute('lines')`, `SELECT steel.recompute('lines', 'net')`)
	db.ExpectSameRows(`SELECT id, xmin::text, (SELECT version FROM steel.scripts) FROM lines`, `TABLE before`)
	db.ExpectRows(`TABLE steel.script_history`)
	db.ExpectError(`SELECT steel.recompute('lines', 'gross')`, "has no script named")
	db.ExpectError(`SELECT steel.recompute('before')`, "no script reads or writes")
}

func TestRecomputeRunsTheScriptsAgain(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, pricedLines)
	// The service does not receive an unpublished write.
	db.Service.Stop()
	db.Super.Exec(`ALTER PUBLICATION steel SET (publish = 'insert'); UPDATE lines SET qty = qty + 1;
		ALTER PUBLICATION steel SET (publish = 'insert, update, delete, truncate')`)
	db.Start()
	execAndWait(t, db, `SELECT steel.recompute('lines')`)
	expectNet(t, db, `qty * price`)
}

func TestRegisterOverwritesValuesOnlyWithOverwrite(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, pricedLines, `UPDATE lines SET gross = 1 WHERE id = 299`)
	db.ExpectError(`SELECT steel.register('lines', 'gross', '(* $net 1.2)')`, "overwrite => true")
	db.Wait()
	db.ExpectRows(`SELECT count(gross), sum(gross) FROM lines`, "1|1.00")
	execAndWait(t, db, `SELECT steel.register('lines', 'gross', '(* $net 1.2)', overwrite => true)`)
	db.ExpectSameRows(`SELECT id, gross FROM lines`, `SELECT id, round(round(qty * price, 2) * 1.2, 2) FROM lines`)
}

func TestRefusalsReportPositionCauseAndHint(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, pricedLines, `
		ALTER TABLE lines ADD twice int GENERATED ALWAYS AS (qty * 2) STORED, ADD place point,
			ADD doubled numeric GENERATED ALWAYS AS (gross * 2) STORED;
		CREATE TABLE keyless (a int, b int);
		CREATE TABLE deferred (a int PRIMARY KEY DEFERRABLE, b int);
		CREATE VIEW shown AS SELECT id, gross FROM lines`)

	pgErr := db.ExpectError("SELECT steel.register('lines', 'gross', '(* $net\n   $qyt)')", "line 2, column 4: lines has no column qyt")
	if pgErr.Code != "PS001" || pgErr.Hint != "did you mean qty?" || !strings.Contains(pgErr.Detail, "$qyt)\n") || !strings.Contains(pgErr.Detail, "^") {
		t.Errorf("unexpected error fields: %#v", pgErr)
	}
	for args, expected := range map[string]string{
		`'lines', 'gross', '(+ 1'`:                                                     "line 1, column 1",
		`'lines', 'gross', ''`:                                                         "PS001",
		`'lines', 'gross', NULL`:                                                       "cannot be NULL",
		`'lines', 'gross', '(define x 1)'`:                                             "define",
		`'lines', 'gross', '(coalsce $net 0)'`:                                         "did you mean coalesce?",
		`'lines', 'gross', '(abs 1 2)'`:                                                "abs takes 1 argument",
		`'lines', 'gross', '1' || repeat(' ', 65536)`:                                  "64 KiB",
		`'lines', 'gross', repeat('(- ', 201) || '1' || repeat(')', 201)`:              "200",
		`'lines', 'gross', '$place'`:                                                   "point",
		`'lines', 'gross', '1', frozen_when => '$closd'`:                               "has no column closd",
		`'lines', 'gross', '(quantity-add 1 1)', profile => '$tenat'`:                  "has no column tenat",
		`'lines', 'gross', '(quantity-add 1 (quantity-balance 2))'`:                    "both posts",
		`'lines', 'gross', '(quantity-add 1 (quantity-balance 2 #:profile "public"))'`: "PS001",
		`'lines', 'gross', '1', frozen_when => '(quantity-add 1 1)'`:                   "PS001",
		`'lines', 'gros', '1'`:                                                         "gros",
		`'lines', 'id', '1', overwrite => true`:                                        "primary key",
		`'lines', 'twice', '1'`:                                                        "generated",
		`'lines', 'place', '1'`:                                                        "point",
		`'lines', 'gross', '$doubled'`:                                                 "PS001",
		`'keyless', 'b', '$a'`:                                                         "ADD PRIMARY KEY",
		`'deferred', 'b', '$a'`:                                                        "deferrable",
		`'shown', 'gross', '1'`:                                                        "not an ordinary table",
	} {
		db.ExpectError(`SELECT steel.register(`+args+`)`, expected)
	}
	db.ExpectError(`SELECT steel.register_posting('lines', 'net', '(quantity-add 1 1)')`, "already registered as a column")
	db.ExpectRows(`SELECT name FROM steel.scripts`, "net")
	db.ExpectRows(`SELECT * FROM steel.vet('lines', 'gross', '(* $qyt (coalsce $price 0))')`,
		"bind|1|4|lines has no column qyt|did you mean qty?", "allowlist|1|10|unknown name coalsce|did you mean coalesce?")
}

func TestCyclesInOneRowAreRefusedWithTheirPath(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`CREATE TABLE cells (id int PRIMARY KEY, first int, second int, third int);
		SELECT steel.register('cells', 'first', '$second'), steel.register('cells', 'second', '$third')`)
	db.ExpectError(`SELECT steel.register('cells', 'third', '(+ 1 $third)')`, "PS001")
	pgErr := db.ExpectError(`SELECT steel.register('cells', 'third', '$first')`, "PS001")
	_, cause, _ := strings.Cut(pgErr.Message, "refused")
	if path := strings.NewReplacer("→", "->", "cells.", "").Replace(cause); !strings.Contains(path, "third -> first -> second -> third") {
		t.Errorf("the path is missing from %q", pgErr.Message)
	}
	db.ExpectRows(`SELECT count(*) FROM steel.vet('cells', 'third', '$first')`, "1")
}

func TestTwoRegistrationsCannotFormACycleTogether(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`CREATE TABLE cells (id int PRIMARY KEY, a int, b int)`)
	db.Exec(`BEGIN; SELECT steel.register('cells', 'a', '$b')`)
	other, result := db.As(db.Owner).Conn(), make(chan error, 1)
	pid := other.PgConn().PID()
	go func() {
		_, err := other.Exec(t.Context(), `SELECT steel.register('cells', 'b', '$a')`)
		result <- err
	}()
	db.Super.WaitUntil(`SELECT cardinality(pg_blocking_pids($1)) > 0`, pid)
	db.Exec(`COMMIT`)
	if err := <-result; !strings.Contains(fmt.Sprint(err), "PS001") {
		t.Errorf("the second registration gave %v, expected SQLSTATE PS001", err)
	}
	db.ExpectRows(`SELECT name FROM steel.scripts`, "a")
}

func TestWithoutAServiceNothingIsStoredAndWritesContinue(t *testing.T) {
	t.Parallel()
	db := steeltest.Install(t)
	db.ExpectError(pricedLines, "pgsteel run")
	db.Start()
	execAndWait(t, db, pricedLines)
	db.Service.Stop()
	db.WaitUntil(`SELECT NOT alive FROM steel.status`)

	db.ExpectError(`SELECT steel.register('lines', 'gross', '1')`, "PS002")
	db.ExpectError(`SELECT steel.vet('lines', 'gross', '1')`, "PS002")
	db.Exec(`UPDATE lines SET qty = qty + 1`)
	db.ExpectError(`SELECT steel.wait('20ms')`, "no pgsteel service is running")
	db.Start()
	db.Wait()
	expectNet(t, db, `qty * price`)
	db.ExpectRows(`SELECT name FROM steel.scripts`, "net")
}

func TestWaitAndRegisterRefuseTransactionsThatCannotSeeTheResponse(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, pricedLines)
	for _, level := range []string{"REPEATABLE READ", "SERIALIZABLE"} {
		for _, call := range []string{`wait()`, `register('lines', 'gross', '1')`, `vet('lines', 'gross', '1')`} {
			db.ExpectError(`SET TRANSACTION ISOLATION LEVEL `+level+`; SELECT steel.`+call, "READ COMMITTED")
		}
	}
	db.ExpectError(`UPDATE lines SET qty = 1; SELECT steel.wait()`, "Commit first")
}

func TestWaitCoversEachWriteAndTimesOutOnALockedRow(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, pricedLines)
	db.Exec(`SET synchronous_commit = off`)
	for qty := range 25 {
		db.Exec(`UPDATE lines SET qty = $1 WHERE id = 8`, qty)
		db.Exec(`SELECT steel.wait(backfills => false)`)
		db.ExpectRows(`SELECT net FROM lines WHERE id = 8`, fmt.Sprintf("%d.00", qty))
	}

	db.Service.Stop()
	db.Exec(`UPDATE lines SET qty = 100 WHERE id IN (8, 16)`)
	lockHolder := db.As(db.Owner)
	lockHolder.Exec(`BEGIN; SELECT FROM lines WHERE id = 8 FOR UPDATE`)
	db.Start()
	db.WaitUntil(`SELECT net = 200 FROM lines WHERE id = 16`)
	db.ExpectError(`SELECT steel.wait('100ms')`, "PS003")
	lockHolder.Exec(`COMMIT`)
	db.Wait()
	expectNet(t, db, `qty * price`)
}

func TestReplacingKeepsHistoryAndRevertRestores(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, pricedLines, `SELECT steel.register('lines', 'gross', '(* 2 $net)')`)
	db.ExpectError(`SELECT steel.revert('lines', 'net')`, "no previous version")
	execAndWait(t, db, `SELECT steel.register('lines', 'net', '(+ $qty $price)')`)
	expectNet(t, db, `qty + price`)
	db.ExpectRows(`SELECT count(*) FROM lines WHERE gross = 2 * net`, "300")

	execAndWait(t, db, `SELECT steel.revert('lines', 'net')`)
	expectNet(t, db, `qty * price`)
	db.ExpectRows(`SELECT count(*) FROM lines WHERE gross = 2 * net`, "300")
	db.ExpectRows(`SELECT script FROM steel.script_history WHERE name = 'net' ORDER BY version`, "(* $qty $price)", "(+ $qty $price)")
}

func TestAReplacementThatFailsEverywhereWritesNothing(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, pricedLines, `SELECT steel.register('lines', 'gross', '(* 2 $net)')`, `SELECT steel.register('lines', 'net', '(/ $price 0)')`)
	broken := func() {
		db.ExpectRows(`SELECT state, reason LIKE '%division by zero%' FROM steel.scripts WHERE name = 'net'`, "broken|t")
		expectNet(t, db, `qty * price`)
	}
	broken()
	db.Service.Stop()
	db.Start()
	db.Wait()
	broken()

	execAndWait(t, db, `UPDATE lines SET qty = 9 WHERE id < 5`, `SELECT steel.revert('lines', 'net')`)
	checkAfterEachWrite(t, db, func() { expectNet(t, db, `qty * price`) })
	db.ExpectRows(`SELECT count(*) FROM lines WHERE gross = 2 * net`, "300")

	// One good row among the first hundred shows that the script can work.
	execAndWait(t, db, `SELECT steel.register('lines', 'net', '(if (= $id 50) 1 (error "no"))')`)
	db.ExpectRows(`SELECT state, (SELECT count(*) FROM steel.errors WHERE name = 'net') FROM steel.scripts WHERE name = 'net'`, "live|299")
	expectNet(t, db, `CASE id WHEN 50 THEN 1 END`)
}

func TestAScriptNeedsTheColumnsThatItReadsThrough(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `
		CREATE TABLE zones (id int PRIMARY KEY, rate int);
		CREATE TABLE bands (id int PRIMARY KEY, zone_id int REFERENCES zones);
		CREATE TABLE parcels (id int PRIMARY KEY, grams int, band_id int REFERENCES bands, kilos int,
			billed int GENERATED ALWAYS AS (greatest(kilos, 1)) STORED, price int);
		SELECT steel.register('parcels', 'band_id', '(if (> $grams 500) 2 1)'), steel.register('parcels', 'kilos', '(/ $grams 1000)'),
			steel.register('parcels', 'price', '(* $billed $bands.zones.rate)')`, `SELECT steel.recompute('bands')`)
	db.ExpectRows(`SELECT reads FROM steel.scripts WHERE name = 'price'`, "{parcels.billed,zones.rate,parcels.kilos,parcels.band_id,bands.zone_id}")
	db.ExpectError(`SELECT steel.unregister('parcels', 'band_id')`, "needed by parcels.price")
	db.ExpectError(`SELECT steel.unregister('parcels', 'kilos')`, "needed by parcels.price")
	execAndWait(t, db, `ALTER TABLE parcels DROP grams`)
	db.ExpectRows(`SELECT DISTINCT state FROM steel.scripts`, "broken")
}

func TestUnregisterLeavesValuesAndIsRefusedWhileNeeded(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, pricedLines, `SELECT steel.register('lines', 'gross', '(/ $net $qty)')`)
	db.ExpectRows(`SELECT errors = (SELECT count(*) FROM lines WHERE qty = 0) FROM steel.status`, "t")
	db.ExpectError(`SELECT steel.unregister('lines', 'net')`, "needed by lines.gross")
	execAndWait(t, db, `SELECT steel.unregister('lines', 'gross')`)
	checkAfterEachWrite(t, db, func() { expectNet(t, db, `qty * price`) }, `UPDATE lines SET qty = qty + 1`)

	execAndWait(t, db, `SELECT steel.unregister('lines', 'net')`, `UPDATE lines SET qty = qty + 1`)
	expectNet(t, db, `(qty - 1) * price`)
	db.ExpectError(`SELECT steel.unregister('lines', 'net')`, "has no script named")
	db.ExpectRows(`SELECT name FROM steel.script_history ORDER BY version`, "net", "gross")

	execAndWait(t, db, `SELECT steel.register('lines', 'net', '(* $qty $price)', overwrite => true)`)
	checkAfterEachWrite(t, db, func() { expectNet(t, db, `qty * price`) }, `UPDATE lines SET qty = 1`)
}
