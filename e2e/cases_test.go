package e2e

import (
	"slices"
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
	"github.com/pgsteel/pgsteel/internal/syntax/scripttest"
	"github.com/pgsteel/pgsteel/vet"
)

func TestVetCasesThroughSQL(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Exec(`CREATE TABLE cells (id int PRIMARY KEY, result jsonb)`)
	stages := func(script string) []string {
		return db.Rows(`SELECT stage FROM steel.vet('cells', 'result', $1) WHERE line > 0 AND col > 0 AND message <> ''`, script)
	}
	for _, c := range scripttest.Cases(t, "../testdata/vet-accept.jsonl") {
		if actual := db.Rows(`SELECT * FROM steel.vet('cells', 'result', $1)`, c.Script); len(actual) > 0 {
			t.Errorf("%s (%s) is refused: %q", c.Script, c.Reason, actual)
		}
	}
	for _, c := range scripttest.Cases(t, "../testdata/vet-refuse.jsonl") {
		// The deny-list may also catch what only the allow-list has to.
		if actual := stages(c.Script); !slices.Contains(actual, c.Stage) && !slices.Contains(actual, vet.StageDenyList) {
			t.Errorf("%s (%s) is refused at %q, expected %s", c.Script, c.Reason, actual, c.Stage)
		}
		db.ExpectError(`SELECT steel.register('cells', 'result', $case$`+c.Script+`$case$)`, "PS001")
	}
	db.ExpectRows(`SELECT name FROM steel.scripts UNION ALL SELECT name FROM steel.script_history`)
}

// The file compares its tables with plain SQL after each round of writes, and stops psql on a difference.
func TestInvoicesAndStockInPsql(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Psql("testdata/erp.sql")
	db.ExpectRows(`SELECT DISTINCT state FROM steel.scripts`, "live")
}
