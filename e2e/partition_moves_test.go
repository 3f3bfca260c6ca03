package e2e

import (
	"fmt"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// The frozen row (1, 2023) has the qty 1. Each case gives the balance that is right, or lists the new row.
func TestDeleteAndInsertThatMayBeAMoveIsRightOrListed(t *testing.T) {
	t.Parallel()
	const byYear, byWholeKey, earlierStatement = "id, year", "year", `INSERT INTO log VALUES (1);`
	const deleteAndInsert = `DELETE FROM moves; INSERT INTO moves VALUES `
	for name, test := range map[string]struct {
		key, sql, balance, errorText string
	}{
		"move that keeps the id and inputs":       {byYear, earlierStatement + `UPDATE moves SET year = 2024`, "1", ""},
		"move that changes an input":              {byYear, `UPDATE moves SET year = 2024, qty = 10`, "11", "as a new row"},
		"move that changes the id":                {byYear, earlierStatement + `UPDATE moves SET year = 2024, id = 2`, "2", "as a new row"},
		"first statement changes the id":          {byYear, `UPDATE moves SET year = 2024, id = 2`, "1", ""},
		"first statement changes everything":      {byYear, `UPDATE moves SET year = 2024, id = 2, qty = 10`, "11", "as a new row"},
		"unrelated pair":                          {byYear, deleteAndInsert + `(2, 2024, 10)`, "11", ""},
		"first statement changes the whole key":   {byWholeKey, `UPDATE moves SET year = 2024`, "1", ""},
		"later statement changes the whole key":   {byWholeKey, earlierStatement + `UPDATE moves SET year = 2024`, "1", "taken over"},
		"unrelated pair with equal inputs":        {byWholeKey, deleteAndInsert + `(2, 2024, 1)`, "1", "taken over"},
		"unrelated pair with no other key column": {byWholeKey, deleteAndInsert + `(2, 2024, 10)`, "11", "as a new row"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := steeltest.New(t)
			execAndWait(t, db, fmt.Sprintf(`
				CREATE TABLE log (n int);
				CREATE TABLE moves (id int, year int, qty int, PRIMARY KEY (%s)) PARTITION BY LIST (year);
				CREATE TABLE old PARTITION OF moves FOR VALUES IN (2023);
				CREATE TABLE recent PARTITION OF moves FOR VALUES IN (2024);
				SELECT steel.register_posting('moves', 'stock', '(quantity-add "a" $qty)', frozen_when => '#t')`, test.key),
				`INSERT INTO moves VALUES (1, 2023, 1)`, test.sql)
			var expected []string
			if test.errorText != "" {
				expected = []string{"(move)|2024|t"}
			}
			db.ExpectRows(`SELECT name, row_key ->> 'year', message LIKE '%`+test.errorText+`%' FROM steel.errors`, expected...)
			db.ExpectRows(`SELECT steel.balance('public', 'a')`, test.balance)
			execAndWait(t, db, `SELECT steel.recompute('moves')`)
			db.ExpectRows(`SELECT steel.balance('public', 'a'), (SELECT count(*) FROM steel.errors)`, test.balance+"|0")
		})
	}
}

func TestFrozenValueThatAMoveMayHaveLostIsListed(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `
		CREATE TABLE moves (id int, year int, qty int, worth int, PRIMARY KEY (id, year)) PARTITION BY LIST (year);
		CREATE TABLE old PARTITION OF moves FOR VALUES IN (2023);
		CREATE TABLE recent PARTITION OF moves FOR VALUES IN (2024);
		SELECT steel.register('moves', 'worth', '(* 3 $qty)', frozen_when => '#t')`)
	execWhileStopped(db, `INSERT INTO moves VALUES (1, 2023, 1)`, `UPDATE moves SET year = 2024, qty = 10`)
	db.Wait()
	db.ExpectRows(`SELECT name, row_key FROM steel.errors`, `(move)|{"id": 1, "year": 2024}`)
}
