package verify

import "testing"

func TestUpdateCandidate(t *testing.T) {
	wrong := rowResult{exists: true, xmin: 1, discrepancies: []Discrepancy{{Kind: KindCell}}}
	for name, c := range map[string]struct {
		// update changes the result before each recheck.
		update                          func(*rowResult)
		hasPendingWork                  bool
		recheckCount                    int
		discrepancyCount, unstableCount int64
	}{
		"unchanged":         {func(*rowResult) {}, false, 1, 1, 0},
		"only behind":       {func(r *rowResult) { r.discrepancies = nil }, false, 1, 0, 0},
		"queued":            {func(*rowResult) {}, true, maxInconclusiveRechecks, 0, 1},
		"row is written":    {func(r *rowResult) { r.xmin++ }, false, maxInconclusiveRechecks, 0, 1},
		"input is written":  {func(r *rowResult) { r.inputVersion++ }, false, maxInconclusiveRechecks, 0, 1},
		"plugin is failing": {func(r *rowResult) { r.hasPluginFailure = true }, false, maxInconclusiveRechecks, 0, 1},
		"has an aggregate":  {func(r *rowResult) { r.dependsOnChildren = true }, false, absenceConfirmations, 1, 0},
	} {
		a, result, recheckCount := &audit{candidates: []candidate{{result: wrong}}}, wrong, 0
		for ; len(a.candidates) > 0; recheckCount++ {
			previous := a.candidates[0]
			a.candidates = nil
			c.update(&result)
			a.updateCandidate(nil, previous, result, c.hasPendingWork)
		}
		if recheckCount != c.recheckCount || a.report.DiscrepancyCount != c.discrepancyCount || a.report.UnstableRowCount != c.unstableCount {
			t.Errorf("%s: %d rechecks, %d discrepancies and %d unstable rows, expected %d, %d and %d", name,
				recheckCount, a.report.DiscrepancyCount, a.report.UnstableRowCount, c.recheckCount, c.discrepancyCount, c.unstableCount)
		}
	}
}
