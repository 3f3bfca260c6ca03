package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

func TestMoneyIsRecomputedWhenLCMonetaryChanges(t *testing.T) {
	db := steeltest.InstallIn(t, pgtest.StartClusterWithLocales(t, "ar_KW"))
	db.Start()
	db.Exec(`CREATE TABLE fees (id int PRIMARY KEY, amount money, plain numeric, half money); INSERT INTO fees VALUES (1, 12.35);
		SELECT steel.register('fees', 'plain', '$amount'), steel.register('fees', 'half', '(/ $id 2)')`)
	check := func() {
		db.ExpectSameRows(`SELECT plain, half FROM fees`, `SELECT amount::numeric, (id / 2.0)::money FROM fees`)
	}
	checkAfterEachWrite(t, db, check)

	db.Super.Exec(`ALTER SYSTEM SET lc_monetary = 'ar_KW.UTF-8'`)
	db.Super.Exec(`SELECT pg_reload_conf()`)
	db.WaitUntil(`SELECT plain = 1.235 FROM fees`)
	checkAfterEachWrite(t, db, check)
}
