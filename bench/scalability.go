package main

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// measureChangeCost returns the median microseconds, until settled, that a change of a pgbench script takes.
func (db *database) measureChangeCost(ctx context.Context, args ...string) (float64, error) {
	// In a shorter run, much of the time is spent on the clients' own first use of each table.
	transactionsPerClient := db.bench.scaleCount(2000)
	costs := make([]float64, db.bench.repeatCount())
	for round := range costs {
		// A new seed each time, as writing the same values again would change nothing.
		db.seed++
		t, err := db.runTransactions(ctx, transactionsPerClient, db.seed, args...)
		if err != nil {
			return 0, err
		}
		costs[round] = 1e6 * t.settled / float64(transactionsPerClient*clientCount)
	}
	return median(costs), nil
}

// measureResources returns the service's peak memory so far, and the CPU that it and its server processes use when idle.
func (db *database) measureResources(ctx context.Context, description string) ([]result, error) {
	peak, err := db.service.readPeakMegabytes()
	if err != nil {
		return nil, err
	}
	if err := sleep(ctx, time.Second); err != nil {
		return nil, err
	}
	// The service's least frequent periodic task runs every ten seconds.
	idle := time.Duration(db.bench.scaleCount(10)) * time.Second
	used, err := db.measureCPU(ctx, func() error { return sleep(ctx, idle) })
	return []result{
		{label: "Peak memory " + description, unit: "MB", value: peak, target: atMost(256)},
		{label: "Idle CPU " + description + ", backends included", unit: "% of a core", target: atMost(1),
			value: 100 * (used.service + used.backends + used.walsender) / idle.Seconds()},
	}, err
}

// measureMoreRows runs the two sizes one after the other, as two services would each decode the other's WAL.
func (p *pass) measureMoreRows(ctx context.Context) error {
	var smallCost, largeCost float64
	var resources []result
	description := sprintf("with %d lines", p.largeLineCount())
	err := p.withDatabase(ctx, newPgsteelContender(p.largeLineCount()), func(db *database) (err error) {
		largeCost, err = db.measureChangeCost(ctx, buildRandomArgs(p.largeLineCount())...)
		if err == nil {
			resources, err = db.measureResources(ctx, description)
		}
		return err
	})
	if err != nil {
		return err
	}
	if p.includesPeers {
		err := p.withDatabase(ctx, newPgsteelContender(p.lineCount()), func(db *database) (err error) {
			smallCost, err = db.measureChangeCost(ctx, buildRandomArgs(p.lineCount())...)
			return err
		})
		if err != nil {
			return err
		}
	}
	p.report(result{label: "A random change " + description, unit: "µs", value: largeCost, peer: sprintf("%d lines", p.lineCount()), peerValue: smallCost, target: atMost(1.3)})
	p.report(resources...)
	return nil
}

const (
	scriptsPerTable = 10
	rowsPerTable    = 500
)

// newMultiTableContender returns a contender with this many tables of ten scripts, and pgbench's arguments for each table.
func (b *bench) newMultiTableContender(tables int) (s contender, args []string, err error) {
	s = contender{name: sprintf("%d tables", tables), runsService: true}
	var create string
	var counts []string
	for t := range tables {
		table := fmt.Sprint("t", t)
		var columns, scripts, condition string
		for c := range scriptsPerTable {
			columns += fmt.Sprintf(", c%d bigint", c)
			scripts += buildRegisterSQL(table, fmt.Sprint("c", c), fmt.Sprintf("(+ (* $n %d) %d)", c+1, t))
			condition += fmt.Sprintf(" AND c%d = n * %d + %d", c, c+1, t)
		}
		create += fmt.Sprintf("CREATE TABLE %[1]s (id int PRIMARY KEY, n bigint NOT NULL%[2]s); INSERT INTO %[1]s SELECT g, g FROM generate_series(1, %[3]d) g;",
			table, columns, rowsPerTable)
		s.scripts = append(s.scripts, scripts)
		counts = append(counts, fmt.Sprintf("(SELECT count(*) FROM %s WHERE (true%s) IS NOT TRUE)", table, condition))
		path, err := b.writeFile(table+".pgbench", fmt.Sprintf("\\set id random(1, %d)\nupdate %s set n = n + 1 where id = :id;\n", rowsPerTable, table))
		if err != nil {
			return s, nil, err
		}
		args = append(args, "--file="+path)
	}
	s.tables, s.mismatchSQL = []string{create}, "SELECT "+strings.Join(counts, " + ")
	return s, args, nil
}

// measureMoreScripts changes the same ten tables with and without ninety others, and then all hundred.
func (p *pass) measureMoreScripts(ctx context.Context) error {
	tables := min(p.scaleCount(10), 12) // pgbench takes at most 128 scripts.
	small, smallArgs, err := p.newMultiTableContender(tables)
	if err != nil {
		return err
	}
	large, all, err := p.newMultiTableContender(10 * tables)
	if err != nil {
		return err
	}
	var smallCost, largeCost, allTablesCost float64
	var resources []result
	description := sprintf("with %d scripts over %d tables", 10*tables*scriptsPerTable, 10*tables)
	err = p.withDatabase(ctx, large, func(db *database) (err error) {
		largeCost, err = db.measureChangeCost(ctx, smallArgs...)
		if err != nil {
			return err
		}
		allTablesCost, err = db.measureChangeCost(ctx, all...)
		if err != nil {
			return err
		}
		resources, err = db.measureResources(ctx, description)
		return err
	})
	if err != nil {
		return err
	}
	if p.includesPeers {
		err = p.withDatabase(ctx, small, func(db *database) (err error) {
			smallCost, err = db.measureChangeCost(ctx, smallArgs...)
			return err
		})
		if err != nil {
			return err
		}
	}
	peer := sprintf("%d scripts", tables*scriptsPerTable)
	p.report(
		result{label: "A change " + description + ", a tenth of them written", unit: "µs", value: largeCost, peer: peer, peerValue: smallCost, target: atMost(1.3)},
		result{label: "A change " + description + ", all written", unit: "µs", value: allTablesCost, peer: peer, peerValue: smallCost, target: atMost(1.3)})
	p.report(resources...)
	return nil
}
