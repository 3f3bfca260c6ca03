package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// movesSQL creates a year of postings, one a row. Account 0 has a tenth of them, and 900 others share the rest.
const movesSQL = `
CREATE TABLE moves (id int PRIMARY KEY, account int NOT NULL, amount int NOT NULL, moved_at timestamptz NOT NULL);
INSERT INTO moves SELECT g, greatest(g %% 1000 - 99, 0), 1 + g %% 7, timestamptz '2024-01-01Z' + g * (interval '365 days' / %[1]d)
FROM generate_series(1, %[1]d) g`

func (p *pass) measurePastBalances(ctx context.Context) error {
	entryCount := max(1000, p.scaleCount(1_000_000))
	c := contender{name: "pgsteel", runsService: true, tables: []string{fmt.Sprintf(movesSQL, entryCount)},
		scripts: []string{"SELECT steel.register_posting('moves', 'move', '(quantity-add $account $amount #:at $moved_at)')"}}
	return p.withDatabase(ctx, c, func(db *database) error {
		for account, accountEntryCount := range []int{entryCount / 10, entryCount / 1000} {
			for _, when := range [][2]string{{"a day", "2024-12-30"}, {"half a year", "2024-07-01"}} {
				seconds, err := db.timeBalance(ctx, account, when[1])
				if err != nil {
					return err
				}
				label := sprintf("Balance %s ago of an account with %d of %d entries", when[0], accountEntryCount, entryCount)
				p.report(result{label: label, unit: "ms", value: 1000 * seconds})
			}
		}
		return nil
	})
}

func (db *database) timeBalance(ctx context.Context, account int, day string) (float64, error) {
	expected, err := queryScalar[int64](ctx, db.conn,
		"SELECT coalesce(sum(amount), 0) FROM moves WHERE account = $1 AND moved_at <= $2::text::timestamptz", account, day)
	if err != nil {
		return 0, err
	}
	return measureMedianSeconds(3*db.bench.repeatCount(), func(int) error {
		got, err := queryScalar[int64](ctx, db.conn, "SELECT steel.balance('public', $1, $2::text::timestamptz)", fmt.Sprint(account), day)
		if err == nil && got != expected {
			return fmt.Errorf("the balance of %d on %s is %d, and plain SQL gives %d", account, day, got, expected)
		}
		return err
	})
}

// measureSQLCalls times the SQL functions that wait for the service.
func (p *pass) measureSQLCalls(ctx context.Context) error {
	n := 5 * p.repeatCount()
	s := contender{name: "pgsteel", runsService: true, tables: []string{"CREATE TABLE t (id int PRIMARY KEY, b int); INSERT INTO t VALUES (1)"},
		mismatchSQL: fmt.Sprintf("SELECT count(*) FROM t WHERE b IS DISTINCT FROM id + %d", n-1)}
	return p.withDatabase(ctx, s, func(db *database) error {
		registering, err := measureMedianSeconds(n, func(i int) error { return db.exec(ctx, buildRegisterSQL("t", "b", fmt.Sprintf("(+ $id %d)", i))) })
		if err != nil {
			return err
		}
		waiting, err := measureMedianSeconds(n, func(int) error { return db.waitForResults(ctx) })
		if err != nil {
			return err
		}
		p.report(
			result{label: "`steel.register`", unit: "ms", value: 1000 * registering},
			result{label: "`steel.wait()` with nothing to do", unit: "ms", value: 1000 * waiting})
		return nil
	})
}

// measureCommands times whole processes on the order-entry tables. One that fails does not stop the others.
func (p *pass) measureCommands(ctx context.Context) error {
	return p.withDatabase(ctx, newPgsteelContender(p.lineCount()), func(db *database) error {
		var failures []error
		for _, c := range []struct {
			args   []string
			suffix string
			runs   int
		}{
			{[]string{"eval", "1"}, ", which is mostly start-up", 5 * p.repeatCount()},
			{[]string{"status"}, "", p.repeatCount()},
			{[]string{"explain", "orders", "total", "1"}, "", p.repeatCount()},
			{[]string{"verify"}, sprintf(" on %d lines", p.lineCount()), 1},
		} {
			label := "`pgsteel " + strings.Join(c.args, " ") + "`"
			seconds, err := measureMedianSeconds(c.runs, func(int) error {
				_, err := runCommand(db.buildCommand(ctx, c.args...))
				return err
			})
			if err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", label, err))
				continue
			}
			p.report(result{label: label + c.suffix, unit: "ms", value: 1000 * seconds})
		}
		return errors.Join(failures...)
	})
}
