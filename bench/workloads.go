package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A workload is a kind of script or table, timed on a whole table and on one row.
type workload struct {
	name, label string
	rows        int
	// tables makes :rows rows, and change alters one of them.
	tables, scripts, change, mismatchSQL string
}

func listWorkloads() []workload {
	return []workload{
		newColumnWorkload("money", "Money script", "numeric", "g * 1.37", "a + 1", "numeric(16,2)",
			`(money-round (money-convert (money-mul (money-new $a "EUR") 1.19) "USD" 1.0832))`, "round(a * 1.19 * 1.0832, 2)"),
		newColumnWorkload("string", "String script", "text", "' ' || md5(g::text)", "md5(a)", "text",
			`(string-append "SKU-" (string-upcase (substring (trim $a) 0 8)))`, "'SKU-' || upper(left(trim(a), 8))"),
		newColumnWorkload("date", "Date script", "timestamptz", "timestamptz '2020-01-01Z' + g * interval '71 min'", "a + interval '40 days'", "date",
			`(end-of-month (date-add-days (to-date $a "Europe/Prague") 30))`,
			"(date_trunc('month', (a AT TIME ZONE 'Europe/Prague') + interval '30 days') + interval '1 month -1 day')::date"),
		newWideWorkload(),
		newTriggerWorkload(),
		newKeyWorkload("bigint", "(%s)::bigint"),
		newKeyWorkload("uuid", "md5((%s)::text)::uuid"),
		newKeyWorkload("text", "'key-' || md5((%s)::text)"),
		newTreeWorkload("tree", "Tree with ten children a node", 50_000, "nullif((g + 8) / 10, 0)"),
		newTreeWorkload("chain", "Tree that is one chain", 200, "nullif(g - 1, 0)"),
	}
}

// newColumnWorkload computes column b from column a.
func newColumnWorkload(name, label, from, seed, next, to, script, sql string) workload {
	return workload{name: name, label: label, rows: 50_000,
		tables: fmt.Sprintf("CREATE TABLE t (id bigint PRIMARY KEY, a %s NOT NULL, b %s); INSERT INTO t SELECT g, %s FROM generate_series(1, :rows) g;",
			from, to, seed),
		scripts:     buildRegisterSQL("t", "b", script),
		change:      "UPDATE t SET a = " + next + " WHERE id = 1",
		mismatchSQL: "SELECT count(*) FROM t WHERE b IS DISTINCT FROM " + sql}
}

func newWideWorkload() workload {
	w := newColumnWorkload("wide", "Rows of 100 columns and 1.6 kB", "bigint", "g", "a + 1", "bigint", "(* $a 2)", "a * 2")
	var filler string
	for i := range 97 {
		filler += fmt.Sprintf(", f%d text DEFAULT 'fifteen letters'", i)
	}
	w.tables = strings.Replace(w.tables, "b bigint", "b bigint"+filler, 1)
	return w
}

// newTriggerWorkload has a trigger that fires for write-back, so that each write-back is read again from the stream.
func newTriggerWorkload() workload {
	w := newColumnWorkload("trigger", "Table with a trigger", "bigint", "g", "a + 1", "bigint", "(* $a 2)", "a * 2")
	w.scripts = `CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';` + w.scripts +
		`CREATE TRIGGER pass BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION pass()`
	return w
}

// newKeyWorkload sums five children into each parent. The format makes a key from a number.
func newKeyWorkload(keyType, format string) workload {
	key := func(n string) string { return fmt.Sprintf(format, n) }
	return workload{name: keyType + "-keys", label: "Sum over " + keyType + " keys", rows: 50_000,
		tables: fmt.Sprintf(`CREATE TABLE parents (id %[1]s PRIMARY KEY, total numeric);
			CREATE TABLE children (id %[1]s PRIMARY KEY, parent_id %[1]s NOT NULL, amount numeric NOT NULL);
			INSERT INTO parents SELECT %[2]s FROM generate_series(0, :rows / 5) g;
			INSERT INTO children SELECT %[2]s, %[3]s, g * 0.01 FROM generate_series(1, :rows) g;
			ALTER TABLE children ADD FOREIGN KEY (parent_id) REFERENCES parents; CREATE INDEX ON children (parent_id)`, keyType, key("g"), key("g / 5")),
		scripts:     buildRegisterSQL("parents", "total", `(steel_related_aggregate "sum" "children" "amount")`),
		change:      "UPDATE children SET amount = amount + 1 WHERE id = " + key("1"),
		mismatchSQL: "SELECT count(*) FROM parents p WHERE total IS DISTINCT FROM (SELECT coalesce(sum(amount), 0) FROM children WHERE parent_id = p.id)"}
}

// newTreeWorkload sums every subtree, and changes the deepest leaf.
func newTreeWorkload(name, label string, rows int, parent string) workload {
	return workload{name: name, label: label, rows: rows,
		tables: `CREATE TABLE nodes (id bigint PRIMARY KEY, parent_id bigint, cost bigint NOT NULL, total bigint);
			INSERT INTO nodes SELECT g, ` + parent + `, g FROM generate_series(1, :rows) g;
			ALTER TABLE nodes ADD FOREIGN KEY (parent_id) REFERENCES nodes; CREATE INDEX ON nodes (parent_id)`,
		scripts:     buildRegisterSQL("nodes", "total", `(+ $cost (steel_related_aggregate "sum" "nodes" "total" #:via "parent_id"))`),
		change:      "UPDATE nodes SET cost = cost + 1 WHERE id = (SELECT max(id) FROM nodes)",
		mismatchSQL: "SELECT count(*) FROM nodes n WHERE (total = cost + (SELECT coalesce(sum(total), 0) FROM nodes WHERE parent_id = n.id)) IS NOT TRUE"}
}

func (p *pass) measureWorkload(ctx context.Context, w workload) error {
	rows := p.scaleCount(w.rows)
	c := contender{name: "pgsteel", runsService: true, tables: []string{strings.ReplaceAll(w.tables, ":rows", strconv.Itoa(rows))}, mismatchSQL: w.mismatchSQL}
	var changes []float64
	t, err := p.measureContenders(ctx, []contender{c}, func(db *database, _ contender) (timing, error) {
		backfill, err := db.measureSQL(ctx, w.scripts)
		if err != nil {
			return backfill, err
		}
		for range 5 {
			if err := sleep(ctx, 30*time.Millisecond); err != nil {
				return backfill, err
			}
			start := time.Now()
			if err := db.exec(ctx, w.change, "SELECT steel.wait()"); err != nil {
				return backfill, err
			}
			changes = append(changes, time.Since(start).Seconds())
		}
		return backfill, nil
	})
	if err != nil {
		return err
	}
	p.report(
		result{label: sprintf("%s: backfill of %d rows", w.label, rows), unit: "s", value: t[0].settled},
		result{label: w.label + ": one change and `steel.wait()`", unit: "ms", value: 1000 * median(changes)})
	return nil
}
