package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

const customTypes = `
	CREATE TYPE mood AS ENUM ('low', 'fine', 'Très bien');
	CREATE DOMAIN cents AS numeric(10,2) CHECK (VALUE >= 0);
	CREATE DOMAIN tags AS text[];
	CREATE DOMAIN fee AS money;
	CREATE TYPE shift AS RANGE (subtype = time);`

// listTypeSamples gives two different values of each supported type, as SQL literals.
func listTypeSamples() [][3]string {
	return [][3]string{
		{"smallint", "-32768", "32767"},
		{"integer", "0", "-2147483648"},
		{"bigint", "9223372036854775807", "-1"},
		{"numeric", "123456789012345678901234567890.000000000000000000001", "-0.5"},
		{"numeric(14,2)", "19.99", "0"},
		{"real", "0.1", "3.4e38"},
		{"double precision", "0.30000000000000004", "-1e-300"},
		{"text", `it''s "quoted", \ {é} 🙂`, ""},
		{"varchar(5)", "abcde", "ž "},
		{"char(4)", "ab", "wxyz"},
		{"boolean", "true", "false"},
		{"date", "2024-02-29", "0044-03-15 BC"},
		{"timestamp", "2024-02-29 23:59:59.999999", "1900-01-01 00:00"},
		{"timestamptz(3)", "2024-10-27 02:30:00.123+02", "1969-12-31 23:59:59Z"},
		{"interval", "1 year 2 mons -3 days 04:05:06.7", "24 hours"},
		{"uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "00000000-0000-0000-0000-000000000000"},
		{"mood", "Très bien", "low"},
		{"cents", "12.30", "0"},
		{"jsonb", `{"a": [1, 2.5, null, {"b": "x"}], "c": true, "d": {}, "e": []}`, `"text"`},
		{"json", `[1, {"k": "v"}]`, `12.5`},
		{"integer[]", "{1,NULL,3}", "{}"},
		{"numeric(6,2)[]", "{{1.5,2},{3,4}}", "{0}"},
		{"tags", `{"a,b","NULL",NULL,"\\"}`, `{""}`},
		{"mood[]", "{low,fine}", "{}"},
		{"interval", "1 mon", "30 days"},
		{"interval[]", "{1 day}", "{24:00}"},
		{"jsonb", "null", "[null]"},
		{"money", "-92233720368547758.08", "1234.5"},
		{"fee[]", "{-0.01,NULL}", "{}"},
		{"time", "24:00", "00:00"},
		{"time(2)[]", "{24:00,08:15:30.25}", "{NULL}"},
		{"int4range", "(1,5]", "empty"},
		{"int8range", "(,9223372036854775807)", "(,)"},
		{"numrange", "(0.5,1.25]", "[1,1]"},
		{"daterange", "[2024-01-01,infinity)", "[2024-01-01,)"},
		{"tsrange", "[0044-03-15 12:00 BC,2024-01-01]", "[-infinity,infinity]"},
		{"tstzrange[]", `{"[2024-01-01 00:00+02,2024-01-02 00:00Z)",empty}`, "{}"},
		{"shift", "[22:00,24:00]", "[00:00,06:00)"},
		{"datemultirange", "{[2024-01-01,2024-01-05],[2024-02-01,)}", "{}"},
		{"timestamptz[]", `{"2024-01-01 00:00Z"}`, "{NULL}"},
	}
}

func TestEveryTypeIsReadLookedUpAndStored(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	setupSQL := customTypes + `CREATE TABLE parents (id int PRIMARY KEY); CREATE TABLE children (id int PRIMARY KEY REFERENCES parents);
		INSERT INTO parents VALUES (0), (1), (2); INSERT INTO children TABLE parents;`
	var register, rotate string
	var sources, copies []string
	for i, sample := range listTypeSamples() {
		setupSQL += fmt.Sprintf(`ALTER TABLE parents ADD source%d %s, ADD copy%[1]d %[2]s; ALTER TABLE children ADD copy%[1]d %[2]s;
			UPDATE parents SET source%[1]d = CASE id WHEN 0 THEN '%[3]s'::%[2]s WHEN 1 THEN '%[4]s' END;`, i, sample[0], sample[1], sample[2])
		register += fmt.Sprintf(`SELECT steel.register('parents', 'copy%d', '$source%[1]d'), steel.register('children', 'copy%[1]d', '$parents.copy%[1]d');`, i)
		rotate += fmt.Sprintf(`UPDATE parents p SET source%d = (SELECT source%[1]d FROM parents WHERE id = (p.id + 1) %% 3);`, i)
		sources = append(sources, fmt.Sprintf("to_jsonb(source%d)", i))
		copies = append(copies, fmt.Sprintf("to_jsonb(copy%d)", i))
	}
	db.Exec(setupSQL + register)
	checkAfterEachWrite(t, db, func() {
		for _, table := range []string{"parents", "children"} {
			db.ExpectSameRows(`SELECT id, `+strings.Join(copies, ", ")+` FROM `+table, `SELECT id, `+strings.Join(sources, ", ")+` FROM parents`)
		}
	}, rotate, rotate)

	const versions = `SELECT id, xmin::text AS written FROM parents UNION ALL SELECT id, xmin::text FROM children`
	execAndWait(t, db, `CREATE TABLE before AS `+versions, `SELECT steel.recompute('parents'), steel.recompute('children')`)
	db.ExpectSameRows(versions, `TABLE before`)
}

func TestResultsAreStoredAsPostgreSQLCastsThem(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	results := []scriptCase{
		{"integer", `(/ $n 2)`, `n / 2`},
		{"numeric(10,2)", `(/ $n 8)`, `n / 8`},
		{"numeric(10,4)", `(* 3 (/ $n 3))`, `n`},
		{"numeric", `(/ 1 3)`, `0.3333333333333333333333333333`},
		{"double precision", `(/ $n 10)`, `n / 10`},
		{"numeric", `(* $r 3)`, `r::text::numeric * 3`},
		{"numeric", `(set-precision 1) (decimal-div $n 4)`, `round(n / 4, 1)`},
		{"numeric", `(decimal-div $n 4)`, `n / 4`},
		{"numeric", `(money-round (money-mul (money-new $n "EUR") 0.125))`, `round(n * 0.125, 2)`},
		{"date", `(date-add-months $day $n)`, `day + n::int * interval '1 month'`},
		{"timestamptz", `(to-timestamptz $day "Europe/Prague")`, `day::timestamp AT TIME ZONE 'Europe/Prague'`},
		{"boolean", `(< $day (make-date 2024 6 1))`, `day < '2024-06-01'`},
		{"mood", `(if (equal? $mood "low") "fine" "low")`, `CASE mood WHEN 'low' THEN 'fine' ELSE 'low' END`},
		{"integer[]", `(list-sort > $numbers)`, `ARRAY(SELECT x FROM unnest(numbers) x ORDER BY x DESC)`},
		{"jsonb", `(hash-insert $doc "n" (* $n (hash-ref $doc "k")))`, `doc || jsonb_build_object('n', n * (doc -> 'k')::numeric)`},
		{"text", `(when (> $n 0) "positive")`, `CASE WHEN n > 0 THEN 'positive' END`},
	}
	setupSQL := customTypes + `CREATE TABLE cells (id int PRIMARY KEY, n numeric, r real, day date, mood mood, numbers int[], doc jsonb);
		INSERT INTO cells VALUES (1, 1, 0.1, '2024-01-31', 'low', '{2,9,4}', '{"k": 0.1}'), (2, -5, 16777216, '2024-07-31', 'fine', '{}', '{"k": 3}');`
	for i, r := range results {
		setupSQL += fmt.Sprintf(`ALTER TABLE cells ADD c%d %s; SELECT steel.register('cells', 'c%[1]d', '%[3]s');`, i, r.sqlType, r.script)
	}
	execAndWait(t, db, setupSQL)
	expectFailedCells(t, db)
	for i, r := range results {
		db.ExpectSameRows(fmt.Sprintf(`SELECT id, c%d FROM cells`, i), fmt.Sprintf(`SELECT id, (%s)::%s FROM cells`, r.sql, r.sqlType))
	}
}

func TestValuesThatCannotBeReadOrStoredAreRowErrors(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	setupSQL := customTypes + `CREATE TABLE cells (id int PRIMARY KEY, nan numeric DEFAULT 'NaN', huge float8 DEFAULT 'infinity', never date DEFAULT 'infinity');
		INSERT INTO cells VALUES (1), (2);`
	// Vetting refuses a branch that it can tell fails, and it does not follow a value through a vector.
	hideType := func(script string) string { return "(vector-ref (immutable-vector " + script + ") 0)" }
	var failed, stored []string
	for i, c := range []struct{ sqlType, bad, good string }{
		{"numeric", `$nan`, `1`},
		{"float8", `$huge`, `1`},
		{"date", `$never`, `(make-date 2024 1 1)`},
		{"smallint", `32768`, `32767`},
		{"numeric(4,2)", `99.995`, `99.994`},
		{"varchar(2)", `"abc"`, `"ab"`},
		{"mood", `"angry"`, `"low"`},
		{"cents", `-1`, `1`},
		{"uuid", `"nonsense"`, `"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`},
		{"integer", `"1"`, `1`},
		{"text", `"a\0b"`, `"ab"`},
		{"jsonb", `(lambda () 1)`, `1`},
		{"boolean", `(< (make-date 2024 1 1) ` + hideType(`(make-timestamp 2024 1 1 0 0 0)`) + `)`, `#t`},
	} {
		name := fmt.Sprintf("c%02d", i)
		setupSQL += fmt.Sprintf(`ALTER TABLE cells ADD %s %s; SELECT steel.register('cells', '%[1]s', '(if (= $id 1) %[3]s %[4]s)');`, name, c.sqlType, hideType(c.bad), c.good)
		failed = append(failed, "cells."+name+" 1")
		stored = append(stored, name)
	}
	execAndWait(t, db, setupSQL)
	expectFailedCells(t, db, failed...)
	db.ExpectRows(`SELECT num_nonnulls(`+strings.Join(stored, ", ")+`) FROM cells ORDER BY id`, "0", fmt.Sprint(len(stored)))
}
