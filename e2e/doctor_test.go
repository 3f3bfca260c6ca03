package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/admin"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

func TestDoctorWarnsOfUncertainFreezes(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	expectFinding := func(level admin.Level, mention string) {
		t.Helper()
		findings, err := admin.Doctor(t.Context(), db.Conn(), admin.DoctorOptions{})
		isExpected := func(f admin.Finding) bool {
			return f.Check == "freezes" && f.Level == level && strings.Contains(f.Message, mention)
		}
		if err != nil || !slices.ContainsFunc(findings, isExpected) {
			t.Errorf("got %v (%v), expected the check freezes at level %s with %q", findings, err, level, mention)
		}
	}
	execAndWait(t, db, correctableSchema)
	execWithLostSlot(db, `UPDATE lines SET issued = true WHERE id = 3`)
	expectFinding(admin.Warning, "lines.net")
	execAndWait(t, db, formatCorrection(3, 30))
	expectFinding(admin.OK, "no frozen row is uncertain")

	execWithLostSlot(db, `INSERT INTO lines SELECT (jsonb_populate_record(l, '{"id": 99, "net": null}')).* FROM lines l WHERE id = 3`)
	expectFinding(admin.Warning, "lines.net")
	execAndWait(t, db, `SELECT steel.unregister('orders', 'total'), steel.unregister('lines', 'net')`)
	expectFinding(admin.OK, "no frozen row is uncertain")
}

func TestStatusReadsPartial(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	execAndWait(t, db, correctableSchema)
	db.Service.Stop()
	for _, expected := range []bool{true, false} {
		db.Super.Exec(`UPDATE steel.tables SET partial = $1`, expected)
		if status, err := admin.ReadStatus(t.Context(), db.Conn()); err != nil || status.IsPartial != expected {
			t.Errorf("IsPartial is %t (%v), expected %t", status.IsPartial, err, expected)
		}
	}
}
