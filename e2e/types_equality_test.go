package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

func TestValuesAreDistinctWhenPostgreSQLSaysSo(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	setupSQL := `CREATE TABLE parents (id int PRIMARY KEY); CREATE TABLE children (id int PRIMARY KEY, parent_id int DEFAULT 1 REFERENCES parents);
		INSERT INTO parents VALUES (1); INSERT INTO children SELECT generate_series(1, 12);`
	columnCount := 0
	for sqlType, literals := range map[string][]string{
		"interval":       {"1 mon", "30 days", "720:00", "1 year", "360 days", "365 days", "1 mon -30 days", "0"},
		"char(4)":        {"a", "a ", " a", "A", "", " "},
		"real":           {"0", "-0", "0.1", "0.100000001", "16777216", "16777217"},
		"float8":         {"0", "-0", "0.3", "0.30000000000000004", "1e-320"},
		"jsonb":          {"null", `"null"`, "[null]", "1", "1.0", `"1"`, "[]", "{}", `{"a": 1, "b": 2}`, `{"b": 2.0, "a": 1}`, `{"a": null}`},
		"money":          {"1", "1.004", "-1"},
		"time":           {"00:00", "24:00", "12:00", "12:00:00.000001"},
		"int4range":      {"[1,3]", "(0,4)", "empty", "(1,2)", "(,)", "[1,)"},
		"numrange":       {"[1,3]", "[1.0,3.00]", "[1,3)", "(1,3]", "[2,2)", "empty"},
		"daterange":      {"[2024-01-01,)", "[2024-01-01,infinity)", "[2024-01-01,infinity]", "(2023-12-31,)"},
		"int4multirange": {"{[1,2],[3,4]}", "{[1,5)}", "{}", "{empty}"},
	} {
		setupSQL += fmt.Sprintf(`ALTER TABLE children ADD c%d %s; UPDATE children SET c%[1]d = (ARRAY['%[3]s']::%[2]s[])[id];
			ALTER TABLE parents ADD distinct%[1]d int, ADD groups%[1]d int[];
			SELECT steel.register('parents', 'distinct%[1]d', '(steel_related_aggregate "count-distinct" "children" "c%[1]d")'),
				steel.register('parents', 'groups%[1]d', '(sort (map second (steel_related_aggregate "min" "children" "id" #:group-by "c%[1]d")) <)');`,
			columnCount, sqlType, strings.Join(literals, "','"))
		columnCount++
	}
	db.Exec(setupSQL)
	checkAfterEachWrite(t, db, func() {
		for i := range columnCount {
			db.ExpectSameRows(fmt.Sprintf(`SELECT distinct%d, groups%[1]d FROM parents`, i),
				fmt.Sprintf(`SELECT count(DISTINCT c%d)::int, ARRAY(SELECT min(id) FROM children GROUP BY c%[1]d ORDER BY 1) FROM children`, i))
		}
	}, `DELETE FROM children WHERE id IN (1, 4)`)
}

func TestAggregatesOfIntervalsTimesAndMoneyMatchPostgreSQL(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	setupSQL := `CREATE TABLE parents (id int PRIMARY KEY);
		CREATE TABLE children (id int PRIMARY KEY, parent_id int REFERENCES parents, span interval, clock time, amount money);
		INSERT INTO parents SELECT generate_series(1, 20); SELECT setseed(0.25);
		INSERT INTO children SELECT i, parent, make_interval(0, (random() * 9 - 3)::int, 0, (random() * 40 - 9)::int, 0, 0, random() * 1e5), '00:00'::time + random() * interval '1 day', (random() * 100 - 50)::numeric
		FROM (SELECT row_number() OVER (), p FROM generate_series(1, 20) p, generate_series(1, p)) rows (i, parent);
		UPDATE children SET span = '1 mon', clock = '24:00' WHERE id <= 2;`
	var actual, expected []string
	for i, aggregate := range [][3]string{
		{"sum", "span", "interval"}, {"avg", "span", "interval"}, {"sum", "clock", "interval"}, {"avg", "clock", "interval"},
		{"max", "clock", "time"}, {"sum", "amount", "money"}, {"min", "amount", "money"},
	} {
		setupSQL += fmt.Sprintf(`ALTER TABLE parents ADD c%d %s; SELECT steel.register('parents', 'c%[1]d', '(steel_related_aggregate "%[3]s" "children" "%[4]s")');`,
			i, aggregate[2], aggregate[0], aggregate[1])
		actual = append(actual, fmt.Sprintf("c%d::text", i))
		expected = append(expected, fmt.Sprintf("%s(%s)::text", aggregate[0], aggregate[1]))
	}
	db.Exec(setupSQL)
	checkAfterEachWrite(t, db, func() {
		db.ExpectSameRows(`SELECT id, `+strings.Join(actual, ", ")+` FROM parents`, `SELECT parent_id, `+strings.Join(expected, ", ")+` FROM children GROUP BY 1`)
	}, `UPDATE children SET span = '30 days' WHERE id <= 2`, `DELETE FROM children WHERE id % 7 = 0`)
}
