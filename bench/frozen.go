package main

import (
	"context"
	_ "embed"
	"fmt"
)

//go:embed frozen_scripts.sql
var frozenScriptsSQL string

const addInvoicedSQL = "ALTER TABLE orders ADD invoiced boolean NOT NULL DEFAULT false"

// measureFrozenOrders is order entry in which a second transaction invoices each order, which freezes its lines.
func (p *pass) measureFrozenOrders(ctx context.Context) error {
	ordersPerClient := p.scaleCount(500)
	contenders := listOrderContenders(p.lineCount(), addInvoicedSQL)
	contenders[0].scripts = []string{frozenScriptsSQL}
	timings, err := p.measureContenders(ctx, contenders, func(db *database, c contender) (timing, error) {
		t, err := db.runOrderTransactions(ctx, ordersPerClient, "-f", "frozen.pgbench")
		if err != nil || !c.runsService {
			return t, err
		}
		return t, db.checkLinesAreFrozen(ctx)
	})
	if err != nil {
		return err
	}
	p.reportThroughput(result{label: "Order entry with lines frozen by invoicing, settled", unit: "orders/s"}, ordersPerClient, contenders, timings)
	return nil
}

// checkLinesAreFrozen fails if changing the quantity of invoiced lines changes their gross or the stock. It restores the quantity.
func (db *database) checkLinesAreFrozen(ctx context.Context) error {
	const (
		totalsSQL = "SELECT format('gross %s and stock %s', (SELECT sum(gross) FROM lines), (SELECT sum(quantity) FROM steel.ledger_balances))"
		updateSQL = "UPDATE lines SET qty = qty %s 1 WHERE order_id IN (SELECT id FROM orders WHERE invoiced ORDER BY id DESC LIMIT 100)"
	)
	expected, err := queryScalar[string](ctx, db.conn, totalsSQL)
	if err != nil {
		return err
	}
	if err := db.exec(ctx, fmt.Sprintf(updateSQL, "+"), "SELECT steel.wait()"); err != nil {
		return err
	}
	actual, err := queryScalar[string](ctx, db.conn, totalsSQL)
	if err != nil {
		return err
	}
	if actual != expected {
		return fmt.Errorf("invoiced lines are not frozen: after a change of qty the totals are %s, expected %s", actual, expected)
	}
	return db.exec(ctx, fmt.Sprintf(updateSQL, "-"))
}
