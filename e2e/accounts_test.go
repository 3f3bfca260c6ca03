package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/inspect"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// newAccountsFixture posts each move to a plain account and to one of two parts, of which only the second has this type.
func newAccountsFixture(t *testing.T, skuType string) *steeltest.DB {
	t.Helper()
	t.Parallel()
	db := installWithICU(t)
	db.Start()
	execAndWait(t, db, comparisonTypes+`
		CREATE TABLE moves (id int PRIMARY KEY, site text, sku `+skuType+`, qty int, closed boolean);
		CREATE TABLE bins (site text, sku text, total int, on_site int, PRIMARY KEY (site, sku));
		INSERT INTO bins VALUES ('north', 'BOLT'), ('North', 'bolt'), ('north', 'm:8'), ('north', 'WASHER');
		SELECT steel.register('bins', 'total', '(quantity-balance $sku)', profile => 'skus');
		SELECT steel.register('bins', 'on_site', '(quantity-balance (list $site $sku))', profile => 'sites')`,
		`INSERT INTO moves VALUES (1, 'north', 'Bolt', 1, true), (2, 'north', 'bolt', 2, true), (3, 'North', 'BOLT', 4, false), (4, 'north', 'M:8', 8, false);
		SELECT steel.register_posting('moves', 'total', '(quantity-add $sku $qty)', profile => 'skus', frozen_when => '$closed');
		SELECT steel.register_posting('moves', 'on_site', '(let ((account (list $site $sku))) (quantity-add account $qty))', profile => 'sites', frozen_when => '$closed')`)
	return db
}

// expectBalancesAsSQL compares balances, under every spelling in bins, with sums that use the column's own equality.
func expectBalancesAsSQL(t *testing.T, db *steeltest.DB, skuType string) {
	t.Helper()
	db.Wait()
	db.ExpectRows(failedCellsQuery)
	expected := `SELECT site, sku, (SELECT coalesce(sum(qty), 0) FROM moves WHERE sku = b.sku::` + skuType + `),
		(SELECT coalesce(sum(qty), 0) FROM moves WHERE sku = b.sku::` + skuType + ` AND site = b.site) FROM bins b`
	db.ExpectSameRows(`TABLE bins`, expected)
	db.ExpectSameRows(`SELECT site, sku, steel.balance('skus', sku), steel.balance('sites', site || ':' || replace(sku, ':', '\:'), 'infinity') FROM bins`, expected)
	preview, err := inspect.Try(t.Context(), db.Conn(), inspect.PreviewRequest{Table: "bins", Column: "total", Source: "(quantity-balance $sku)"}, nil)
	if err != nil || preview.Changed+preview.Failed > 0 {
		t.Errorf("try gave %+v, %v", preview, err)
	}
	verifyFixture{db, t}.expectNoDiscrepancies()
}

func TestAccountsAreEqualWhenTheirColumnSaysSo(t *testing.T) {
	for _, skuType := range []string{"citext", "text COLLATE ignore_case"} {
		t.Run(skuType, func(t *testing.T) {
			db := newAccountsFixture(t, skuType)
			for _, write := range []string{`SELECT`, `INSERT INTO moves VALUES (5, 'north', 'washer', 16, false), (6, 'north', 'Washer', 32, false)`,
				`UPDATE moves SET sku = 'm:8' WHERE id = 3`} {
				db.Exec(write)
				expectBalancesAsSQL(t, db, skuType)
				db.ExpectSameRows(`SELECT quantity FROM steel.ledger_balances WHERE profile = 'skus' AND quantity <> 0`, `SELECT sum(qty) FROM moves GROUP BY sku`)
				db.ExpectSameRows(`SELECT quantity FROM steel.ledger_balances WHERE profile = 'sites' AND quantity <> 0`, `SELECT sum(qty) FROM moves GROUP BY site, sku`)
			}
		})
	}
}

func TestAccountsFollowAChangeOfType(t *testing.T) {
	db := newAccountsFixture(t, "text")
	expectBalancesAsSQL(t, db, "text")
	// The frozen rows' entries stay under two spellings.
	for _, skuType := range []string{"citext", "text", "text COLLATE ignore_case"} {
		db.Exec(`ALTER TABLE moves ALTER sku TYPE ` + skuType)
		expectBalancesAsSQL(t, db, skuType)
	}
	db.ExpectError(`SELECT steel.register_posting('moves', 'p', '(quantity-add "a" 1)', profile => '$sku')`, "can be equal and yet differ")
}

func TestAccountsOfAPostingFunctionThatIsPassedAsAValue(t *testing.T) {
	t.Parallel()
	db := installWithICU(t)
	db.Start()
	execAndWait(t, db, comparisonTypes+`
		CREATE TABLE kits (id int PRIMARY KEY, skus citext[], counts int[]);
		INSERT INTO kits VALUES (1, '{Bolt,nut}', '{1,2}'), (2, '{BOLT,Nut,bolt}', '{4,8,16}');
		SELECT steel.register_posting('kits', 'parts', '(map quantity-add $skus $counts)')`)
	db.ExpectSameRows(`SELECT lower(account), quantity FROM steel.ledger_balances`, `SELECT lower(sku), sum(n) FROM kits, unnest(skus, counts) p (sku, n) GROUP BY 1`)
	db.ExpectError(`SELECT steel.register_posting('kits', 'parts', '(quantity-add (vector-ref (list->vector $skus) 0) 1)')`,
		"name one column directly")
}
