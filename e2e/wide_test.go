package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// The rows' inputs come to 200 MB, more than the service may hold at once.
func TestWideRowsAreReadInBoundedMemory(t *testing.T) {
	t.Parallel()
	db := steeltest.Install(t)
	service := db.Spawn()
	service.WaitUntilReady()
	db.Exec(`CREATE TABLE docs (id int PRIMARY KEY, body text, blank boolean);
		INSERT INTO docs SELECT g, repeat('x', 200000) FROM generate_series(1, 1000) g;
		SELECT steel.register('docs', 'blank', '(equal? $body "")')`)
	db.Wait()
	db.Exec(`UPDATE docs SET blank = NULL; UPDATE docs SET body = '' WHERE id = 7`)
	db.Wait()
	db.ExpectSameRows(`SELECT id, blank FROM docs`, `SELECT id, body = '' FROM docs`)
	if peak := service.StopAndMeasure(); peak > 200<<20 {
		t.Errorf("the service used %d MB", peak>>20)
	}
}
