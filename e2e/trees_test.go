package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// treeOfNodes is for a depth computed from the root down, and a total from the leaves up.
// Compiling the recursive checks would take longer than running them, so JIT is off.
const treeOfNodes = `
	SET jit = off;
	CREATE TABLE nodes (id int PRIMARY KEY, parent_id int REFERENCES nodes ON DELETE SET NULL ON UPDATE CASCADE, cost int NOT NULL, depth int, total int);
	CREATE INDEX ON nodes (parent_id);
	CREATE VIEW ancestors AS
	WITH RECURSIVE up (id, ancestor) AS (SELECT id, id FROM nodes UNION SELECT up.id, parent_id FROM up JOIN nodes n ON n.id = ancestor WHERE parent_id IS NOT NULL)
	TABLE up;
	CREATE VIEW looped AS SELECT n.id FROM nodes n JOIN ancestors a ON (a.id, a.ancestor) = (n.parent_id, n.id);`

const treeScripts = `
	SELECT steel.register('nodes', 'depth', '(+ 1 (coalesce $parent_id.depth 0))');
	SELECT steel.register('nodes', 'total', '(+ $cost (steel_related_aggregate "sum" "nodes" "total"))');`

// expectTree allows for cycles: a row in one has no total, and neither it nor any row below it has a depth.
func expectTree(t *testing.T, db *steeltest.DB) {
	t.Helper()
	db.ExpectSameRows(`SELECT id, depth FROM nodes`,
		`SELECT id, CASE WHEN NOT bool_or(ancestor IN (TABLE looped)) THEN count(*) END FROM ancestors GROUP BY 1`)
	db.ExpectSameRows(`SELECT id, total FROM nodes`,
		`SELECT ancestor, CASE WHEN ancestor NOT IN (TABLE looped) THEN sum(cost) END FROM ancestors JOIN nodes USING (id) GROUP BY 1`)
	db.ExpectSameRowsAllowEmpty(`SELECT name, (row_key -> 'id')::int FROM steel.errors`,
		`SELECT 'depth', id FROM nodes WHERE depth IS NULL UNION ALL SELECT 'total', id FROM nodes WHERE total IS NULL`)
}

func TestTreesRollUpAndDown(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(treeOfNodes + `INSERT INTO nodes SELECT i, nullif(i / 3, 0), i FROM generate_series(1, 200) i;` + treeScripts)
	checkAfterEachWrite(t, db, func() { expectTree(t, db) },
		`UPDATE nodes SET cost = cost + 1 WHERE id % 10 = 0`,
		`UPDATE nodes SET parent_id = 200 WHERE id = 4`,
		`INSERT INTO nodes SELECT i, i - 1, 1 FROM generate_series(201, 210) i`,
		`UPDATE nodes SET parent_id = CASE id WHEN 1 THEN 3 END WHERE id IN (1, 3)`,
		`UPDATE nodes SET id = 1000 WHERE id = 7`,
		`DELETE FROM nodes WHERE id IN (2, 9, 66)`)
}

func TestADeepChainIsNotACycle(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(treeOfNodes + `INSERT INTO nodes SELECT i, nullif(i - 1, 0), 1 FROM generate_series(1, 600) i;` + treeScripts)
	checkAfterEachWrite(t, db, func() {
		db.ExpectSameRows(`SELECT id, depth, total FROM nodes`, `SELECT id, count(*) OVER (ORDER BY id), sum(cost) OVER (ORDER BY id DESC) FROM nodes`)
	},
		`UPDATE nodes SET cost = 5 WHERE id = 600`,
		`INSERT INTO nodes VALUES (0, NULL, 1); UPDATE nodes SET parent_id = 0 WHERE id = 1`)
}

func TestRowsInACycleAreErrorsUntilItIsBroken(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, treeOfNodes+`INSERT INTO nodes VALUES (1, 3, 1), (2, 1, 2), (3, 2, 4), (4, 3, 8), (5, NULL, 16), (6, 5, 32);`+treeScripts)
	expectFailedCells(t, db, "nodes.depth 1", "nodes.depth 2", "nodes.depth 3", "nodes.depth 4", "nodes.total 1", "nodes.total 2", "nodes.total 3")
	db.ExpectRows(`SELECT bool_or(message ILIKE '%loop%') FROM steel.errors`, "t")
	for _, write := range []string{
		`UPDATE nodes SET cost = 3 WHERE id IN (2, 4)`,
		`UPDATE nodes SET parent_id = 6 WHERE id = 1`,
		`UPDATE nodes SET parent_id = 5 WHERE id = 5`,
		`UPDATE nodes SET parent_id = 4 WHERE id = 5`,
		`DELETE FROM nodes WHERE id = 2`,
	} {
		execAndWait(t, db, write)
		expectTree(t, db)
	}
	expectFailedCells(t, db)

	db.Exec(`INSERT INTO nodes SELECT i, i - 1, i FROM generate_series(7, 25) i; SELECT setseed(0.5)`)
	for range 15 {
		execAndWait(t, db, `UPDATE nodes SET parent_id = CASE WHEN random() < 0.8 THEN 3 + floor(random() * 23) END WHERE random() < 0.2`)
		expectTree(t, db)
	}
}

// Any value would satisfy these rows, so the result would depend on the order of past writes.
func TestACycleWhoseValuesAgreeIsStillAnError(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, `
		CREATE TABLE folders (id int PRIMARY KEY, parent_id int REFERENCES folders, own text, effective text);
		INSERT INTO folders VALUES (1, NULL, 'private'), (2, 1, NULL), (3, 2, NULL);
		SELECT steel.register('folders', 'effective', '(or $own $parent_id.effective)')`,
		`UPDATE folders SET parent_id = 3 WHERE id = 2`)
	expectFailedCells(t, db, "folders.effective 2", "folders.effective 3")
	execAndWait(t, db, `UPDATE folders SET parent_id = 1 WHERE id = 3`)
	expectFailedCells(t, db)
	db.ExpectRows(`SELECT DISTINCT effective FROM folders`, "private")
}

func TestALayeredBillOfMaterialsSharesItsParts(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Psql("../examples/bom.sql")
	db.Exec(`SET jit = off`)
	db.Exec(`SELECT setseed(0.1);
		INSERT INTO parts SELECT i, i * 0.05, i % 3 FROM generate_series(10, 69) i;
		INSERT INTO components SELECT a, p, 1 + (a + p) % 3 FROM generate_series(10, 59) a, generate_series(20, 69) p WHERE p / 10 > a / 10 AND random() < 0.12`)
	checkAfterEachWrite(t, db, func() { expectExplodedParts(t, db) },
		`UPDATE parts SET own_cost = own_cost + 0.01, ordered = ordered + 1 WHERE random() < 0.2`,
		`DELETE FROM components WHERE random() < 0.2`,
		`UPDATE components SET assembly = part, part = assembly`)
}
