package main

import (
	"context"
	"fmt"
	"time"
)

// group tracks the children of one parent. Their ranks are always low to low+size-1, and a
// child's number is its rank modulo size, so the least and the greatest are known without a query.
type group struct {
	id, size   int
	low, total int
}

// nextChange returns the most expensive change for the aggregate op, and the expected value of the parent's column.
func (g *group) nextChange(op string) (sql string, expected int) {
	update := func(set string, rank int) string {
		return fmt.Sprintf("UPDATE members SET %s WHERE id = %d", set, g.id*1e9+(rank%g.size+g.size)%g.size)
	}
	switch op {
	case "min": // The least becomes the greatest.
		g.low++
		return update(fmt.Sprint("rank = rank + ", g.size), g.low-1), g.low
	case "max", "collated_max":
		g.low--
		return update(fmt.Sprint("rank = rank - ", g.size), g.low), g.low + g.size - 1
	default:
		g.total++
		return update("amount = amount + 1", g.total*7919), g.total
	}
}

func newGroupContender(groups []*group) contender {
	tables := `CREATE TABLE teams (id int PRIMARY KEY, sum numeric, min bigint, max bigint, collated_max bigint);
		CREATE TABLE members (id bigint PRIMARY KEY, team_id int NOT NULL, amount numeric NOT NULL, rank bigint NOT NULL,
			label text COLLATE "en-x-icu" GENERATED ALWAYS AS ((rank + 200000000)::text) STORED);`
	for _, g := range groups {
		tables += fmt.Sprintf(`INSERT INTO teams VALUES (%[1]d);
			INSERT INTO members SELECT %[1]d * 1000000000::bigint + g, %[1]d, 1, g FROM generate_series(0, %[2]d - 1) g;`, g.id, g.size)
	}
	return contender{name: "pgsteel", runsService: true,
		tables: []string{tables + "ALTER TABLE members ADD FOREIGN KEY (team_id) REFERENCES teams; CREATE INDEX ON members (team_id)"},
		scripts: []string{buildRegisterSQL("teams", "sum", `(steel_related_aggregate "sum" "members" "amount")`) +
			buildRegisterSQL("teams", "min", `(steel_related_aggregate "min" "members" "rank")`) +
			buildRegisterSQL("teams", "max", `(steel_related_aggregate "max" "members" "rank")`) +
			buildRegisterSQL("teams", "collated_max", `(- (string->number (steel_related_aggregate "max" "members" "label")) 200000000)`)},
		mismatchSQL: `SELECT count(*) FROM (TABLE teams EXCEPT SELECT team_id, sum(amount), min(rank), max(rank), max(rank) FROM members GROUP BY 1) d`}
}

func (p *pass) measureLargeGroup(ctx context.Context) error {
	size := max(5, p.scaleCount(1_000_000))
	groups := []*group{{id: 1, size: size, total: size}, {id: 2, size: 5, total: 5}}
	var results []result
	err := p.withDatabase(ctx, newGroupContender(groups), func(db *database) error {
		for _, op := range []string{"sum", "min", "max", "collated_max"} {
			var latencies [2][]float64
			err := db.withProfile(ctx, func() error {
				for i := range 2 * 10 * p.repeatCount() {
					latency, err := db.changeGroup(ctx, groups[i%2], op)
					if err != nil {
						return err
					}
					latencies[i%2] = append(latencies[i%2], latency)
				}
				return nil
			})
			if err != nil {
				return err
			}
			results = append(results, result{label: sprintf("One change in a group of %d, %s", size, op), unit: "ms",
				value: 1000 * median(latencies[0]), peer: "group of five", peerValue: 1000 * median(latencies[1]), target: atMost(1.5)})
		}
		return nil
	})
	if err == nil {
		p.report(results...)
	}
	return err
}

// changeGroup returns the seconds from a change's commit to its result.
func (db *database) changeGroup(ctx context.Context, g *group, op string) (float64, error) {
	// The pause keeps the last change's work, and any delay between batches, out of this one's time.
	if err := sleep(ctx, 30*time.Millisecond); err != nil {
		return 0, err
	}
	sql, expected := g.nextChange(op)
	if err := db.exec(ctx, sql); err != nil {
		return 0, err
	}
	start := time.Now()
	err := pollUntil(ctx, 0, func() (bool, error) {
		return queryScalar[bool](ctx, db.conn, "SELECT "+op+" IS NOT DISTINCT FROM $1 FROM teams WHERE id = $2", expected, g.id)
	})
	return time.Since(start).Seconds(), err
}
