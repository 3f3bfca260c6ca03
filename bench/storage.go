package main

import (
	"context"
	"strings"
)

// The queries find pgsteel's private tables by their schema alone, as their names differ between builds.
const (
	steelTablesSQL = "SELECT array_agg(oid) FROM pg_class WHERE relnamespace = 'steel'::regnamespace AND relkind = 'r'"
	steelBytesSQL  = `SELECT coalesce(sum(pg_total_relation_size(oid)) FILTER (WHERE oid <> ALL ($1)), 0)::float8, sum(pg_total_relation_size(oid))::float8
		FROM pg_class WHERE relnamespace = 'steel'::regnamespace AND relkind = 'r'`
	rowCountSQL = "SELECT count(*)::float8 FROM (SELECT FROM customers UNION ALL SELECT FROM products UNION ALL SELECT FROM orders UNION ALL SELECT FROM lines) r"
)

// storageSize is the size of the schema steel after a backfill, indexes included.
type storageSize struct {
	// stateBytes counts the tables that registering created, which hold the row state and the aggregate items.
	stateBytes, totalBytes float64
	// rowCount counts the rows of the four order tables.
	rowCount float64
}

func (p *pass) measureStorage(ctx context.Context) error {
	allScripts, err := p.measureBackfillStorage(ctx, scriptsSQL, mismatchesSQL)
	if err != nil {
		return err
	}
	var lineScriptsSQL string
	for statement := range strings.Lines(scriptsSQL) {
		if strings.Contains(statement, "('lines',") {
			lineScriptsSQL += statement
		}
	}
	lineScripts, err := p.measureBackfillStorage(ctx, lineScriptsSQL, "SELECT count(*) FROM lines WHERE gross IS NULL")
	if err != nil {
		return err
	}
	lineCount := float64(p.lineCount())
	p.report(
		result{label: "Private storage for a row with row state", unit: "bytes", value: allScripts.stateBytes / allScripts.rowCount, target: atMost(100)},
		result{label: "Private storage for a line, with no aggregate over it", unit: "bytes", value: lineScripts.stateBytes / lineCount, target: atMost(100)},
		result{label: "The schema steel with its ledger, for each line", unit: "bytes", value: allScripts.totalBytes / lineCount})
	return nil
}

func (p *pass) measureBackfillStorage(ctx context.Context, scripts, mismatchSQL string) (size storageSize, err error) {
	c := contender{name: "pgsteel", tables: buildOrderTableSteps(p.lineCount()), runsService: true, mismatchSQL: mismatchSQL}
	err = p.withDatabase(ctx, c, func(db *database) error {
		installedTables, err := queryScalar[[]uint32](ctx, db.conn, steelTablesSQL)
		if err != nil {
			return err
		}
		if err := db.registerScripts(ctx, scripts); err != nil {
			return err
		}
		size.rowCount, err = queryScalar[float64](ctx, db.conn, rowCountSQL)
		if err != nil {
			return err
		}
		return db.conn.QueryRow(ctx, steelBytesSQL, installedTables).Scan(&size.stateBytes, &size.totalBytes)
	})
	return size, err
}
