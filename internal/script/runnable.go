package script

import (
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
)

// FilterRunnable returns the scripts that have no problems. One that reads the column of a broken
// script is broken too: an aggregate of that column would silently leave out each new row.
func FilterRunnable(scripts []*Bound) []*Bound {
	var runnable, broken []*Bound
	for _, b := range scripts {
		if len(b.Problems) == 0 {
			runnable = append(runnable, b)
		} else {
			broken = append(broken, b)
		}
	}
	for ; len(broken) > 0; broken = broken[1:] {
		brokenByColumn := map[*catalog.Column]*Bound{broken[0].Column: broken[0]}
		runnable = slices.DeleteFunc(runnable, func(b *Bound) bool {
			readsBroken := slices.ContainsFunc(b.Reads(), func(r ColumnRef) bool {
				return len(catalog.FindComputingScripts(brokenByColumn, r.Table, r.Column)) > 0
			})
			if readsBroken {
				b.AddProblem("Fix or unregister that script.", "it reads %s, which is broken", broken[0])
				broken = append(broken, b)
			}
			return readsBroken
		})
	}
	return runnable
}
