package main

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The order-entry workload.
var (
	//go:embed schema.sql
	schemaSQL string
	//go:embed scripts.sql
	scriptsSQL string
	//go:embed backfill.sql
	backfillSQL string
	//go:embed triggers.sql
	triggersSQL string
	//go:embed bulk.sql
	bulkSQL string
	//go:embed mismatches.sql
	mismatchesSQL string
)

// The sizes that schema.sql and bulk.sql are written for.
const (
	seedLines     = 100_000
	linesPerOrder = 5
	bulkLines     = 200_000
)

// resizeSQL changes the row counts in schema.sql or bulk.sql, which stay plain SQL that psql can run.
func resizeSQL(sql string, lines, bulk int) string {
	return strings.NewReplacer(
		strconv.Itoa(seedLines), strconv.Itoa(lines),
		strconv.Itoa(seedLines/linesPerOrder), strconv.Itoa(lines/linesPerOrder),
		strconv.Itoa(bulkLines-1), strconv.Itoa(bulk-1)).Replace(sql)
}

// buildOrderTableSteps returns the steps that make the workload's tables with this many lines, followed by laterSteps.
func buildOrderTableSteps(lines int, laterSteps ...string) []string {
	const skipKeyChecks = "SET LOCAL session_replication_role = replica;"
	return append([]string{skipKeyChecks + resizeSQL(schemaSQL, lines, 0)}, laterSteps...)
}

// lineCount is the usual size of the order tables, and largeLineCount the large one.
func (b *bench) lineCount() int      { return b.scaleCount(seedLines/linesPerOrder) * linesPerOrder }
func (b *bench) largeLineCount() int { return 10 * b.lineCount() }

func newPgsteelContender(lines int, schemaChanges ...string) contender {
	return contender{name: "pgsteel", tables: buildOrderTableSteps(lines, schemaChanges...), runsService: true, scripts: []string{scriptsSQL}, mismatchSQL: mismatchesSQL}
}

func newTriggerContender(lines int, schemaChanges ...string) contender {
	return contender{name: "statement triggers", tables: buildOrderTableSteps(lines, slices.Concat(schemaChanges, []string{backfillSQL, triggersSQL})...), mismatchSQL: mismatchesSQL}
}

// newPlainContender is backfilled too, so that its pages have the same free space as the others'.
func newPlainContender(lines int, schemaChanges ...string) contender {
	return contender{name: "no computing", tables: buildOrderTableSteps(lines, slices.Concat(schemaChanges, []string{backfillSQL})...)}
}

func (p *pass) measureOrderEntry(ctx context.Context) error {
	return p.measureThroughput(ctx, "Order entry", atLeast(2), p.scaleCount(750), "-f", "order.pgbench")
}

func (p *pass) measureHotProduct(ctx context.Context) error {
	return p.measureThroughput(ctx, "Hot product", atLeast(5), p.scaleCount(400), "-f", "hot.pgbench")
}

func (p *pass) measureRandomUpdates(ctx context.Context) error {
	return p.measureThroughput(ctx, "Random updates, re-parenting and deletes", atLeast(1.5), p.scaleCount(1000), buildRandomArgs(p.lineCount())...)
}

func buildRandomArgs(lines int) []string {
	return []string{"-f", "random.pgbench", "-D", fmt.Sprint("lines=", lines), "-D", fmt.Sprint("orders=", lines/linesPerOrder)}
}

// listOrderContenders returns pgsteel and its two peers. schemaChanges alters the tables of all three.
func listOrderContenders(lines int, schemaChanges ...string) []contender {
	return []contender{newPgsteelContender(lines, schemaChanges...), newTriggerContender(lines, schemaChanges...), newPlainContender(lines, schemaChanges...)}
}

// measureThroughput compares the settled throughput of a pgbench script on the order tables.
func (p *pass) measureThroughput(ctx context.Context, label string, goal target, transactionsPerClient int, args ...string) error {
	contenders := listOrderContenders(p.lineCount())
	timings, err := p.measureContenders(ctx, contenders, func(db *database, _ contender) (timing, error) {
		return db.runOrderTransactions(ctx, transactionsPerClient, args...)
	})
	if err != nil {
		return err
	}
	p.reportThroughput(result{label: label + ", settled", unit: "tx/s", target: goal}, transactionsPerClient, contenders, timings)
	return nil
}

func (db *database) runOrderTransactions(ctx context.Context, transactionsPerClient int, args ...string) (timing, error) {
	if db.service == nil {
		// By default each deadlock would stall the triggers for a second.
		if err := db.exec(ctx, "ALTER DATABASE "+db.name+" SET deadlock_timeout = '100ms'"); err != nil {
			return timing{}, err
		}
	}
	return db.runTransactions(ctx, transactionsPerClient, 1, args...)
}

// reportThroughput reports r against each peer of listOrderContenders. Its target applies to the first.
func (p *pass) reportThroughput(r result, transactionsPerClient int, contenders []contender, timings []timing) {
	total := float64(transactionsPerClient * clientCount)
	r.value = total / timings[0].settled
	r.deadlocks = timings[0].deadlocks
	for i := 1; i < len(contenders); i++ {
		r.peer = contenders[i].name
		r.peerValue = total / timings[i].settled
		r.peerDeadlocks = timings[i].deadlocks
		p.report(r)
		r.target = target{}
	}
}

func (p *pass) measureBulkLoad(ctx context.Context) error {
	lines := p.scaleCount(bulkLines)
	sql := resizeSQL(bulkSQL, p.lineCount(), lines)
	contenders := listOrderContenders(p.lineCount())
	t, err := p.measureContenders(ctx, contenders, func(db *database, _ contender) (timing, error) { return db.measureSQL(ctx, sql) })
	if err != nil {
		return err
	}
	label := sprintf("Bulk load of %d lines", lines)
	p.report(
		result{label: label + ", to commit", unit: "s", value: t[0].committed, peer: contenders[2].name, peerValue: t[2].committed, target: atMost(1.1)},
		result{label: label + ", settled", unit: "s", value: t[0].settled, peer: contenders[1].name, peerValue: t[1].settled, target: atMost(1)})
	return nil
}

func (p *pass) measureBackfill(ctx context.Context) error {
	tables := buildOrderTableSteps(p.largeLineCount())
	contenders := []contender{
		{name: "pgsteel", tables: tables, runsService: true, mismatchSQL: mismatchesSQL},
		{name: "set-based SQL", tables: tables, mismatchSQL: mismatchesSQL},
	}
	t, err := p.measureContenders(ctx, contenders, func(db *database, c contender) (timing, error) {
		if c.runsService {
			return db.measureSQL(ctx, scriptsSQL)
		}
		return db.measureSQL(ctx, backfillSQL)
	})
	if err != nil {
		return err
	}
	p.report(result{label: sprintf("Backfill of %d lines, with totals and ledger", p.largeLineCount()), unit: "s",
		value: t[0].settled, peer: contenders[1].name, peerValue: t[1].settled, target: atMost(1.5)})
	return nil
}

// measurePlugin gives every row a different argument, so that no result is shared.
func (p *pass) measurePlugin(ctx context.Context) error {
	rows := p.scaleCount(100_000)
	builtin := contender{name: "builtin", runsService: true,
		tables: []string{fmt.Sprintf(`CREATE TABLE parts (id bigint PRIMARY KEY, code text NOT NULL, label text);
			INSERT INTO parts SELECT g, md5(g::text) FROM generate_series(1, %d) g`, rows)},
		mismatchSQL: "SELECT count(*) FROM parts WHERE label IS DISTINCT FROM 'P-' || upper(code)"}
	isolated := builtin
	isolated.name, isolated.config = "plugin", "plugin.yaml"
	functions := map[string]string{builtin.name: "string-upcase", isolated.name: "upcase"}
	t, err := p.measureContenders(ctx, []contender{isolated, builtin}, func(db *database, c contender) (timing, error) {
		return db.measureSQL(ctx, buildRegisterSQL("parts", "label", `(string-append "P-" (`+functions[c.name]+` $code))`))
	})
	if err != nil {
		return err
	}
	p.report(result{label: sprintf("Backfill of %d rows through an isolated plugin", rows), unit: "s",
		value: t[0].settled, peer: builtin.name, peerValue: t[1].settled, target: atMost(1.5)})
	return nil
}

// buildRegisterSQL returns the statement that registers one of this program's own scripts.
func buildRegisterSQL(table, column, script string) string {
	return fmt.Sprintf("SELECT steel.register('%s', '%s', $s$ %s $s$);", table, column, script)
}
