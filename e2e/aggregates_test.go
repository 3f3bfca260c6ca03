package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// scriptCase is a column of groups: its type, its script, and the same over the group's items in SQL.
type scriptCase struct{ sqlType, script, sql string }

func listAggregateScripts() []scriptCase {
	var all []scriptCase
	for _, op := range []struct{ name, value, sqlType, sql string }{
		{"sum", `"amount"`, "numeric", `coalesce(sum(amount) %s, 0)`},
		{"sum", `(* $items.amount $items.kinds.weight)`, "numeric", `coalesce(sum(amount * weight) %s, 0)`},
		{"sum", `(/ $items.amount 3)`, "numeric(20,6)", `coalesce(sum(amount) %s / 3, 0)::numeric(20,6)`},
		{"avg", `"amount"`, "numeric(20,6)", `(avg(amount) %s)::numeric(20,6)`},
		{"min", `"amount"`, "numeric", `min(amount) %s`},
		{"max", `(- $items.kinds.weight $items.amount)`, "numeric", `max(weight - amount) %s`},
		{"min", `"label"`, "text", `min(label COLLATE "C") %s`},
		{"max", `"day"`, "date", `max(day) %s`},
		{"count", `"amount"`, "int", `count(amount) %s`},
		{"count-distinct", `"amount"`, "int", `count(DISTINCT amount) %s`},
		{"count-distinct", `"label"`, "int", `count(DISTINCT label) %s`},
		{"any", `"flag"`, "boolean", `coalesce(bool_or(flag) %s, false)`},
		{"all", `(> $items.amount -3)`, "boolean", `coalesce(bool_and(amount > -3) %s, true)`},
		{"list", `"label"`, "text[]", `coalesce(array_remove(array_agg(label ORDER BY id) %s, NULL), '{}')`},
	} {
		call := fmt.Sprintf(`(steel_related_aggregate %q "items" %s #:via "group_id"`, op.name, op.value)
		all = append(all,
			scriptCase{op.sqlType, call + `)`, fmt.Sprintf(op.sql, ``)},
			scriptCase{op.sqlType, call + ` #:where (> $items.kinds.weight 1))`, fmt.Sprintf(op.sql, `FILTER (WHERE weight > 1)`)})
	}
	return append(all,
		scriptCase{"int", `(steel_related_count_rows "items" #:via "group_id")`, `count(*)`},
		scriptCase{"int", `(steel_related_count_rows "items" #:via "items_group_id_fkey" #:where $items.flag)`, `count(*) FILTER (WHERE flag)`},
		scriptCase{"boolean", `(steel_related_exists "items" #:via "group_id")`, `count(*) > 0`},
		scriptCase{"boolean", `(steel_related_exists "items" #:via "group_id" #:where (> $items.amount 3))`, `count(*) FILTER (WHERE amount > 3) > 0`})
}

const groupedItems = `
	CREATE TABLE groups (id int PRIMARY KEY);
	CREATE TABLE kinds (id int PRIMARY KEY, weight numeric);
	CREATE TABLE items (id int PRIMARY KEY, amount numeric, label text, day date, flag boolean, kind_id int REFERENCES kinds,
		group_id int REFERENCES groups ON UPDATE CASCADE ON DELETE SET NULL, other_id int REFERENCES groups ON UPDATE CASCADE ON DELETE CASCADE);
	CREATE VIEW weighted_items AS SELECT i.*, weight FROM items i LEFT JOIN kinds k ON k.id = kind_id;
	CREATE FUNCTION pick(choices anyarray) RETURNS anyelement LANGUAGE sql AS 'SELECT choices[1 + floor(random() * (cardinality(choices) + 1))]';
	CREATE FUNCTION some_group() RETURNS int LANGUAGE sql AS 'SELECT pick(ARRAY(SELECT id FROM groups ORDER BY id))';
	CREATE SEQUENCE ids MINVALUE -40;
	CREATE PROCEDURE add_items(n int) LANGUAGE sql AS $$
		INSERT INTO items SELECT nextval('ids'), pick('{-5,-0.25,0,1,1.00,2.5,4,100000000.001}'::numeric[]), pick('{a,B,"",é,ab}'::text[]),
			pick('{1999-12-31,2024-02-29,2031-01-01}'::date[]), pick('{t,f}'::boolean[]), pick('{1,2,3}'::int[]), some_group(), some_group()
		FROM generate_series(1, n) $$;
	SELECT setseed(0.3);
	INSERT INTO groups SELECT generate_series(1, 12);
	INSERT INTO kinds VALUES (1, 0.5), (2, 2), (3, NULL);
	CALL add_items(60);`

func listItemEdits() []string {
	return []string{
		`CALL add_items(20)`,
		`UPDATE items SET amount = -amount, flag = NOT flag, label = upper(label), day = day + 1 WHERE random() < 0.4`,
		`UPDATE items SET group_id = some_group(), other_id = some_group() WHERE random() < 0.4`,
		`UPDATE kinds SET weight = CASE id WHEN 1 THEN 3 WHEN 2 THEN NULL ELSE 1.5 END`,
		`UPDATE items SET id = 1000 - id WHERE random() < 0.3`,
		`DELETE FROM items i WHERE amount = (SELECT min(amount) FROM items WHERE group_id = i.group_id)`,
		`UPDATE groups SET id = id + 100 WHERE id % 3 = 0`,
		`DELETE FROM groups WHERE id < 3; INSERT INTO groups (id) VALUES (1), (3)`,
		`UPDATE items SET amount = NULL, label = NULL, flag = NULL, kind_id = 1 WHERE random() < 0.5`,
		`TRUNCATE items; CALL add_items(15)`,
		`DELETE FROM items`,
	}
}

func TestEveryAggregateEqualsSQL(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	setupSQL, actual, expected := groupedItems, []string{"id"}, []string{"g.id"}
	for i, r := range listAggregateScripts() {
		setupSQL += fmt.Sprintf(`ALTER TABLE groups ADD c%d %s; SELECT steel.register('groups', 'c%[1]d', '%[3]s');`, i, r.sqlType, r.script)
		actual = append(actual, fmt.Sprint("c", i))
		expected = append(expected, r.sql)
	}
	db.Exec(setupSQL)
	db.ExpectError(`SELECT steel.register('groups', 'c0', '(steel_related_count_rows "items")')`, "#:via")
	checkAfterEachWrite(t, db, func() {
		db.ExpectSameRows(`SELECT `+strings.Join(actual, ", ")+` FROM groups`,
			`SELECT w.* FROM groups g, LATERAL (SELECT `+strings.Join(expected, ", ")+` FROM weighted_items WHERE group_id = g.id) w`)
	}, listItemEdits()...)
}

func TestGroupedAggregatesEqualSQL(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	aggregates := []struct{ call, key, value, where string }{
		{`aggregate "sum" "items" "amount" #:group-by "label"`, `label COLLATE "C"`, `sum(amount)`, `amount IS NOT NULL AND label IS NOT NULL`},
		{`aggregate "max" "items" "amount" #:group-by $items.kinds.weight`, `weight`, `max(amount)`, `amount IS NOT NULL AND weight IS NOT NULL`},
		{`aggregate "count-distinct" "items" "label" #:group-by "amount"`, `amount`, `count(DISTINCT label)`, `amount IS NOT NULL AND label IS NOT NULL`},
		{`aggregate "list" "items" "id" #:group-by (date-year $items.day)`, `extract(year FROM day)`, `array_agg(id ORDER BY id)`, `day IS NOT NULL`},
		{`count_rows "items" #:group-by "flag"`, `flag`, `count(*)`, `flag IS NOT NULL`},
	}
	setupSQL := groupedItems
	for i, r := range aggregates {
		where := `(and ` + strings.NewReplacer(` IS NOT NULL`, `")`, `AND `, `(has-var? "items.`, `weight`, `kinds.weight`).Replace(`AND `+r.where) + `)`
		setupSQL += fmt.Sprintf(`ALTER TABLE groups ADD c%d jsonb;
			SELECT steel.register('groups', 'c%[1]d', '(steel_related_%s #:via "other_id" #:where %s)');`, i, r.call, where)
	}
	db.Exec(setupSQL)
	checkAfterEachWrite(t, db, func() {
		for i, r := range aggregates {
			db.ExpectSameRows(fmt.Sprintf(`SELECT id, c%d FROM groups`, i), fmt.Sprintf(`
				SELECT id, (SELECT coalesce(jsonb_agg(jsonb_build_array(key, value) ORDER BY key), '[]')
					FROM (SELECT %s AS key, %s AS value FROM weighted_items WHERE other_id = g.id AND %s GROUP BY 1) w)
				FROM groups g`, r.key, r.value, r.where))
		}
	}, listItemEdits()...)
}

func TestRowsWithANullKeyFormAGroupAsInSQL(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `
		CREATE TABLE invoices (id int PRIMARY KEY, by_rate jsonb);
		CREATE TABLE lines (id int PRIMARY KEY, invoice_id int REFERENCES invoices, rate numeric, net numeric);
		INSERT INTO invoices VALUES (1);
		INSERT INTO lines VALUES (1, 1, 0.2, 10), (2, 1, NULL, 5), (3, 1, 0.20, 1), (4, 1, NULL, 2);
		SELECT steel.register('invoices', 'by_rate', '(steel_related_aggregate "sum" "lines" "net" #:group-by "rate")')`)
	db.ExpectSameRows(`SELECT jsonb_array_elements(by_rate) FROM invoices`, `SELECT jsonb_build_array(rate, sum(net)) FROM lines GROUP BY rate`)
}

func TestListFollowsThePrimaryKeysCollation(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`
		DO $$ BEGIN
			CREATE COLLATION czech (provider = icu, locale = 'cs');
		EXCEPTION WHEN feature_not_supported THEN
			CREATE COLLATION czech FROM "C";  -- Without ICU, the enum alone departs from byte order.
		END $$;
		CREATE TYPE shelf AS ENUM ('top', 'middle', 'bottom');
		CREATE TABLE rooms (id int PRIMARY KEY, books text[]);
		CREATE TABLE books (shelf shelf, title text COLLATE czech, room_id int REFERENCES rooms, PRIMARY KEY (shelf, title));
		INSERT INTO rooms VALUES (1);
		INSERT INTO books SELECT 'top', unnest('{chata,Zima,čaj,hora,Cena,ida,auto}'::text[]), 1;
		SELECT steel.register('rooms', 'books', '(steel_related_aggregate "list" "books" "title")')`)
	checkAfterEachWrite(t, db, func() {
		db.ExpectSameRows(`SELECT books FROM rooms`, `SELECT array_agg(title ORDER BY shelf, title) COLLATE "default" FROM books`)
	}, `INSERT INTO books VALUES ('bottom', 'a', 1), ('middle', 'z', 1), ('top', 'Duha', 1)`, `UPDATE books SET title = 'Cha' WHERE title = 'auto'`)
}

func TestAnAggregateAddedLaterAndOneThatReadsItsOwnParent(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, groupedItems+`
		ALTER TABLE groups ADD floor numeric DEFAULT 0, ADD total numeric, ADD above int;
		SELECT steel.register('groups', 'total', '(steel_related_aggregate "sum" "items" "amount" #:via "group_id")')`,
		`SELECT steel.register('groups', 'above', '(steel_related_count_rows "items" #:via "group_id" #:where (> $items.amount $items.group_id.floor))')`,
		`SELECT steel.register('groups', 'total', '(steel_related_aggregate "sum" "items" "amount" #:via "other_id")')`,
		`UPDATE items SET amount = amount + 1`,
		`SELECT steel.revert('groups', 'total')`)
	checkAfterEachWrite(t, db, func() {
		db.ExpectSameRows(`SELECT id, total, above FROM groups`,
			`SELECT g.id, coalesce(sum(amount), 0), count(*) FILTER (WHERE amount > floor) FROM groups g LEFT JOIN items ON group_id = g.id GROUP BY 1`)
	}, `UPDATE groups SET floor = 2 WHERE id % 2 = 0`, `CALL add_items(10)`)
}
