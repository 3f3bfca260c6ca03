package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/inspect"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

const comparisonTypes = `
	CREATE EXTENSION citext;
	CREATE COLLATION ignore_case (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
	CREATE COLLATION natural_order (provider = icu, locale = 'en-u-kn-true');
	CREATE TYPE priority AS ENUM ('low', 'medium', 'high', 'Blocker');
	CREATE DOMAIN email AS citext COLLATE "da-x-icu";`

// typeCase is a column type and literals of it. sumType is that of its sum, or empty if it has none.
type typeCase struct {
	sqlType, sumType string
	literals         []string
}

func listTypeCases() []typeCase {
	numbers := []string{"-3", "0", "2", "10", "7"}
	decimals := []string{"-3.25", "0", "2.5", "2.50", "10", "0.125"}
	texts := []string{"apple", "Apple", "APPLE", "Zebra", "zebra", "éclair", "eclair", "Ärger", "aarhus", "item 10", "item 9", "_x", "", "a:b", "ß", "ss"}
	textArrays := []string{"{apple,b}", "{Apple,a}", "{APPLE,B}", "{Zebra}", "{apple,NULL}", "{apple}", "{}"}
	times := []string{"2025-03-30 01:30", "1999-12-31 23:59:59.5", "2000-01-01", "0044-03-15 BC"}
	return []typeCase{
		{"smallint", "numeric", numbers}, {"int", "numeric", numbers}, {"bigint", "numeric", append(numbers, "9007199254740993")},
		{"numeric", "numeric", decimals}, {"real", "numeric", append(decimals, "-0")}, {"float8", "numeric", append(decimals, "-0")}, {"money", "numeric", decimals},
		{"interval", "interval", []string{"1 mon", "30 days", "720 hours", "-1 day +3 hours", "90 min", "0"}},
		{"time", "interval", []string{"00:00", "09:30:00.25", "24:00", "23:59"}},
		{"boolean", "", []string{"t", "f"}},
		{"date", "", times}, {"timestamp", "", times}, {"timestamptz", "", times},
		{"uuid", "", []string{"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "0aeebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "FFEEBC99-0000-4ef8-bb6d-6bb9bd380a11"}},
		{"text", "", texts}, {`text COLLATE "C"`, "", texts}, {`text COLLATE "en-x-icu"`, "", texts}, {`varchar(9) COLLATE "da-x-icu"`, "", texts},
		{"text COLLATE natural_order", "", texts}, {"text COLLATE ignore_case", "", texts}, {`char(9) COLLATE "en-x-icu"`, "", append(texts, "apple ")}, {"name", "", texts},
		{"citext", "", texts}, {`citext COLLATE "C"`, "", texts}, {"email", "", texts},
		{"priority", "", []string{"low", "medium", "high", "Blocker"}},
		{"int4range", "", []string{"[1,5)", "[1,4]", "(,3)", "[2,)", "empty"}}, {"numrange", "", []string{"[1,5)", "[1.0,5]", "(1,5)", "empty"}},
		{"daterange", "", []string{"[2025-01-01,2025-02-01)", "[2025-01-01,2025-01-31]", "[2024-01-01,)"}},
		{"int[]", "", []string{"{1,2}", "{1,10}", "{1}", "{}", "{1,NULL}"}}, {`text[] COLLATE "en-x-icu"`, "", textArrays}, {"citext[]", "", textArrays},
		{"priority[]", "", []string{"{low,high}", "{low,medium}", "{high}", "{Blocker}"}},
		{"jsonb", "", []string{`{"a": 1, "b": 2}`, `{"b": 2.0, "a": 1}`, `[1]`, `"x"`, `"X"`, `3`, `true`}},
	}
}

// aggregateCase is a script on parents, its column's type, and plain SQL for its value over the parent's children c.
type aggregateCase struct{ script, sqlType, oracle string }

func formatAggregate(op, column, options string) string {
	return fmt.Sprintf(`(steel_related_aggregate "%s" "children" "%s" %s)`, op, column, options)
}

// listAggregates returns every aggregate that applies to a column.
func (c typeCase) listAggregates(column string) []aggregateCase {
	grouped := `#:group-by "` + column + `"`
	cases := []aggregateCase{
		{formatAggregate("count", column, ""), "bigint", `SELECT count(%s) FROM c`},
		{formatAggregate("count-distinct", column, ""), "bigint", `SELECT count(DISTINCT %s) FROM c`},
		{`(sort (map second ` + formatAggregate("min", "id", grouped) + `) <)`, "int[]", `SELECT ARRAY(SELECT min(id) FROM c GROUP BY %s ORDER BY 1)`},
	}
	// PostgreSQL has no min of jsonb either.
	if c.sqlType != "jsonb" {
		cases = append(cases,
			aggregateCase{formatAggregate("min", column, ""), c.sqlType, `SELECT %s FROM c WHERE %[1]s IS NOT NULL ORDER BY 1 LIMIT 1`},
			aggregateCase{formatAggregate("max", column, ""), c.sqlType, `SELECT %s FROM c WHERE %[1]s IS NOT NULL ORDER BY 1 DESC LIMIT 1`},
			aggregateCase{`(map second ` + formatAggregate("sum", "id", grouped) + `)`, "bigint[]", `SELECT ARRAY(SELECT sum(id) FROM c GROUP BY %s ORDER BY %[1]s)`},
			aggregateCase{`(let ((best (steel_related_aggregate "max" "children" (list (modulo $children.id 2) $children.` + column + ` (- $children.id))))) (if best (- (third best))))`,
				"int", `SELECT id FROM c ORDER BY id %% 2 DESC, %s DESC, id LIMIT 1`})
	}
	if !strings.Contains(c.sqlType, "[]") {
		base, collation, _ := strings.Cut(c.sqlType, " ")
		cases = append(cases, aggregateCase{formatAggregate("list", column, ""), base + "[] " + collation, `SELECT ARRAY(SELECT %s FROM c WHERE %[1]s IS NOT NULL ORDER BY id)`})
		if c.sqlType != "jsonb" {
			cases = append(cases, aggregateCase{`(map first ` + formatAggregate("count", "id", grouped) + `)`, base + "[] " + collation, `SELECT ARRAY(SELECT %s FROM c GROUP BY 1 ORDER BY 1)`})
		}
	}
	if c.sumType != "" {
		meanType := strings.Replace(c.sumType, "numeric", "numeric(30,2)", 1)
		cases = append(cases,
			aggregateCase{formatAggregate("sum", column, ""), c.sumType, `SELECT coalesce(sum(%s::` + c.sumType + `), '0') FROM c`},
			aggregateCase{formatAggregate("avg", column, ""), meanType, `SELECT avg(%s::` + c.sumType + `)::` + meanType + ` FROM c`})
	}
	if c.sqlType == "boolean" {
		cases = append(cases, aggregateCase{formatAggregate("any", column, ""), "boolean", `SELECT coalesce(bool_or(%s), false) FROM c`},
			aggregateCase{formatAggregate("all", column, ""), "boolean", `SELECT coalesce(bool_and(%s), true) FROM c`})
	}
	for i := range cases {
		cases[i].oracle = fmt.Sprintf(cases[i].oracle, column)
	}
	return cases
}

// registerAggregates adds a column to parents for each case. The function that it returns compares them all with plain SQL.
func registerAggregates(t *testing.T, db *steeltest.DB, cases []aggregateCase) (expectEqual func()) {
	t.Helper()
	var columns, registrations, mismatches []string
	for i, c := range cases {
		columns = append(columns, fmt.Sprintf("ADD r%d %s", i, c.sqlType))
		registrations = append(registrations, fmt.Sprintf("SELECT steel.register('parents', 'r%d', $s$%s$s$)", i, c.script))
		mismatches = append(mismatches, fmt.Sprintf(`SELECT $s$%s$s$, p.id, r%d::text, expected::text
			FROM parents p, LATERAL (WITH c AS (SELECT * FROM children WHERE parent_id = p.id) SELECT (%s)) o (expected) WHERE r%[2]d IS DISTINCT FROM expected`,
			c.script, i, c.oracle))
	}
	db.Exec("ALTER TABLE parents " + strings.Join(columns, ", ") + ";" + strings.Join(registrations, ";"))
	return func() { db.ExpectRows(strings.Join(mismatches, " UNION ALL ")) }
}

// expectReferenceAgrees checks that the evaluator behind try and explain gives the stored values, and that verify finds no discrepancy.
func expectReferenceAgrees(t *testing.T, db *steeltest.DB, cases []aggregateCase) {
	t.Helper()
	for i, c := range cases {
		preview, err := inspect.Try(t.Context(), db.Conn(), inspect.PreviewRequest{Table: "parents", Column: fmt.Sprint("r", i), Source: c.script, MaxSamples: 3}, nil)
		if err != nil || preview.Rows == 0 || preview.Changed+preview.Failed > 0 {
			t.Errorf("trying %s gave %+v, %v", c.script, preview, err)
		}
	}
	verifyFixture{db, t}.expectNoDiscrepancies()
}

func TestEveryAggregateOverEveryTypeEqualsPostgreSQL(t *testing.T) {
	t.Parallel()
	db := installWithICU(t)
	db.Start()
	db.Exec(comparisonTypes)
	for seed, c := range listTypeCases() {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		drawRows := func(count int) string {
			var rows []string
			for _, id := range random.Perm(40)[:count] {
				literal := "NULL"
				if random.IntN(8) > 0 {
					literal = "'" + c.literals[random.IntN(len(c.literals))] + "'"
				}
				rows = append(rows, fmt.Sprintf("(%d, %d, %s)", id, 1+random.IntN(3), literal))
			}
			return `INSERT INTO children VALUES ` + strings.Join(rows, ", ") + ` ON CONFLICT (id) DO UPDATE SET parent_id = excluded.parent_id, v = excluded.v`
		}
		t.Log(c.sqlType)
		db.Exec(`
			DROP TABLE IF EXISTS children, parents;
			CREATE TABLE parents (id int PRIMARY KEY);
			CREATE TABLE children (id int PRIMARY KEY, parent_id int REFERENCES parents, v ` + c.sqlType + `);
			INSERT INTO parents SELECT generate_series(1, 4);` + drawRows(25))
		cases := c.listAggregates("v")
		checkAfterEachWrite(t, db, registerAggregates(t, db, cases), drawRows(12), `DELETE FROM children WHERE id % 3 = 0`, drawRows(2), drawRows(30))
		expectReferenceAgrees(t, db, cases)
	}
}

const mixedChildren = comparisonTypes + `
	CREATE TABLE parents (id int PRIMARY KEY);
	CREATE TABLE children (id int PRIMARY KEY, parent_id int REFERENCES parents, name text COLLATE "en-x-icu", code text COLLATE "C", email citext, priority priority);
	INSERT INTO parents VALUES (1), (2);
	INSERT INTO children SELECT i, 1, (ARRAY['apple', 'Zebra', 'Mango', 'kiwi', NULL])[1 + i % 5] || i % 7, (ARRAY['b', 'A', 'a', 'B'])[1 + i % 4],
		(ARRAY['b@x', 'A@x', 'a@x', 'B@X', 'C@x', NULL])[1 + i % 6], (enum_range(NULL::priority) || NULL::priority)[1 + i % 5]
	FROM generate_series(1, 300) i;`

func TestExpressionsCompareAsTheirColumnsDo(t *testing.T) {
	t.Parallel()
	db := installWithICU(t)
	db.Start()
	db.Exec(mixedChildren)
	formatCall := func(op, expression string) string {
		return `(steel_related_aggregate "` + op + `" "children" ` + expression + `)`
	}
	const byEmail = ` #:group-by "email"`
	cases := []aggregateCase{
		{formatCall("max", `(coalesce $children.priority "low")`), "priority", `SELECT max(coalesce(priority, 'low')) FROM c`},
		{formatCall("max", `(string-append $children.priority "!")`), "text", `SELECT max(priority || '!') FROM c`},
		{formatCall("min", `(string-append $children.name "!")`), "text", `SELECT min(name || '!') FROM c`},
		{formatCall("max", `(let ((n $children.name)) (if (equal? $children.code "a") n "lime"))`), "text", `SELECT max(CASE code WHEN 'a' THEN name ELSE 'lime' END) FROM c`},
		{formatCall("count-distinct", `(string-append $children.email "")`), "bigint", `SELECT count(DISTINCT email || '') FROM c`},
		{formatCall("count-distinct", `(list $children.email $children.code)`), "bigint", `SELECT count(DISTINCT (email, code)) FROM c`},
		{`(map second ` + formatCall("min", `"name"`+byEmail) + `)`, "text[]", `SELECT ARRAY(SELECT min(name) FROM c GROUP BY email ORDER BY email)`},
		{`(map second ` + formatCall("count-distinct", `"code"`+byEmail) + `)`, "bigint[]", `SELECT ARRAY(SELECT count(DISTINCT code) FROM c GROUP BY email ORDER BY email)`},
		{`(flatten (map second ` + formatCall("list", `"id"`+byEmail) + `))`, "int[]", `SELECT ARRAY(SELECT id FROM c ORDER BY email, id)`},
		{`(map second ` + formatCall("sum", `"id" #:group-by (list $children.priority $children.email)`) + `)`, "bigint[]",
			`SELECT ARRAY(SELECT sum(id) FROM c GROUP BY priority, email ORDER BY priority, email)`},
		// A group's key is a spelling that one of its rows has.
		{`(map first ` + formatCall("count", `"id"`+byEmail) + `)`, "text[]", `SELECT ARRAY(SELECT min(email::text COLLATE "C") COLLATE "default" FROM c GROUP BY email ORDER BY email)`},
		{`(let ((best ` + formatCall("min", `(list 1 $children.name $children.id)`) + `)) (if best (third best)))`, "int", `SELECT id FROM c ORDER BY name, id LIMIT 1`},
	}
	checkAfterEachWrite(t, db, registerAggregates(t, db, cases),
		`DELETE FROM children WHERE name LIKE 'apple%' AND id > 20 OR email::text = 'A@x'`,
		`UPDATE children SET parent_id = 2, email = upper(email) WHERE id % 7 < 2`,
		`DELETE FROM children WHERE name LIKE 'apple%'`)
	expectReferenceAgrees(t, db, cases)
	db.ExpectError(`SELECT steel.register('parents', 'r1', '`+formatCall("min", `(coalesce $children.name $children.code)`)+`')`, `collations`)
}

func TestAggregatesFollowAChangeOfTypeOrCollation(t *testing.T) {
	t.Parallel()
	db := installWithICU(t)
	db.Start()
	db.Exec(mixedChildren + `ALTER TABLE children ALTER id TYPE text COLLATE "C"`)
	var cases []aggregateCase
	for _, column := range []string{"code", "priority"} {
		cases = append(cases,
			aggregateCase{`(let ((v ` + formatAggregate("max", column, "") + `)) (string-downcase v))`, "text", `SELECT lower(max(` + column + `)::text COLLATE "default") FROM c`},
			aggregateCase{formatAggregate("count-distinct", column, ""), "bigint", `SELECT count(DISTINCT ` + column + `) FROM c`},
			aggregateCase{`(map second (steel_related_aggregate "sum" "children" (string->number $children.id) #:group-by "` + column + `"))`, "bigint[]",
				`SELECT ARRAY(SELECT sum(id::int) FROM c GROUP BY ` + column + ` ORDER BY ` + column + `)`})
	}
	cases = append(cases, aggregateCase{formatAggregate("list", "id", ""), "text[]", `SELECT ARRAY(SELECT id COLLATE "default" FROM c ORDER BY c.id)`})
	checkAfterEachWrite(t, db, registerAggregates(t, db, cases),
		`UPDATE children SET code = 'Z' WHERE id = '7'; ALTER TABLE children ALTER code TYPE text COLLATE "en-x-icu"`,
		`ALTER TABLE children ALTER code TYPE citext`,
		`ALTER TABLE children ALTER code TYPE text COLLATE ignore_case`,
		`ALTER TABLE children ALTER code TYPE text COLLATE "C"`,
		`ALTER TABLE children ALTER id TYPE text COLLATE natural_order`,
		`ALTER TYPE priority ADD VALUE 'none' BEFORE 'low'`,
		`UPDATE children SET priority = 'none' WHERE id = '1'`,
		`CREATE TYPE reversed AS ENUM ('Blocker', 'high', 'medium', 'low', 'none'); ALTER TABLE children ALTER priority TYPE reversed USING priority::text::reversed`,
		`ALTER TABLE children ALTER priority TYPE text`,
		`DROP COLLATION ignore_case`)
}

func TestIntervalGroupKeyIsAFormThatARowHas(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `
		CREATE TABLE parents (id int PRIMARY KEY, terms interval[]);
		CREATE TABLE children (id int PRIMARY KEY, parent_id int REFERENCES parents, term interval);
		INSERT INTO parents VALUES (1); INSERT INTO children VALUES (1, 1, '1 mon');
		SELECT steel.register('parents', 'terms', '(map first (steel_related_count_rows "children" #:group-by "term"))')`)
	for _, write := range []string{`UPDATE children SET term = '30 days'`, `INSERT INTO children VALUES (2, 1, '720 hours'); DELETE FROM children WHERE id = 1`} {
		execAndWait(t, db, write)
		db.ExpectSameRows(`SELECT terms::text FROM parents`, `SELECT array_agg(term)::text FROM children`)
	}
}
