package catalog

import (
	"flag"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// The property tests are seeded, unless the command line sets another seed.
func init() { _ = flag.Set("rapid.seed", "1") }

// isReachable is the reference implementation, a depth-first search.
func isReachable(edges [][]int, from, to int) bool {
	seen := map[int]bool{}
	for stack := slices.Clone(edges[from]); len(stack) > 0; {
		n := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if !seen[n] {
			seen[n] = true
			stack = append(stack, edges[n]...)
		}
	}
	return seen[to]
}

func TestComponentsAndCyclesAgreeWithReachability(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := []int{0, 1, 2, 3, 4, 5, 6, 7}
		edges := rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(nodes), 0, 2), len(nodes), len(nodes)).Draw(t, "edges")
		dependencies := func(n int) []int { return edges[n] }
		group := map[int]int{}
		for i, members := range FindComponents(nodes, dependencies) {
			for _, n := range members {
				group[n] = i
			}
		}
		for _, a := range nodes {
			for _, b := range nodes {
				isSameComponent := a == b || isReachable(edges, a, b) && isReachable(edges, b, a)
				if isSameComponent != (group[a] == group[b]) || isReachable(edges, a, b) && group[b] > group[a] {
					t.Fatalf("%d is in group %d and %d in group %d", a, group[a], b, group[b])
				}
			}
			path := FindCycle(a, dependencies)
			if (path != nil) != isReachable(edges, a, a) {
				t.Fatalf("the cycle from %d is %v", a, path)
			}
			for i := 1; i < len(path); i++ {
				if !slices.Contains(edges[path[i-1]], path[i]) || path[0] != a || path[len(path)-1] != a {
					t.Fatalf("%v is no cycle from %d", path, a)
				}
			}
		}
	})
}
