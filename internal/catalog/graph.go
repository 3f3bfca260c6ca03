package catalog

import "slices"

// FindComponents returns the strongly connected components of a graph, each after the components that it
// depends on. For an acyclic graph that is a topological order of single nodes.
func FindComponents[N comparable](nodes []N, dependencies func(N) []N) [][]N {
	// Tarjan's algorithm: low is the lowest stack index that is reachable from a node.
	const done = int(^uint(0) >> 1)
	var (
		groups [][]N
		stack  []N
		low    = map[N]int{}
		visit  func(N)
	)
	visit = func(n N) {
		stackIndex := len(stack)
		low[n] = stackIndex
		stack = append(stack, n)
		for _, next := range dependencies(n) {
			if _, seen := low[next]; !seen {
				visit(next)
			}
			low[n] = min(low[n], low[next])
		}
		if low[n] == stackIndex {
			group := slices.Clone(stack[stackIndex:])
			for _, member := range group {
				low[member] = done
			}
			groups = append(groups, group)
			stack = stack[:stackIndex]
		}
	}
	for _, n := range nodes {
		if _, seen := low[n]; !seen {
			visit(n)
		}
	}
	return groups
}

// FindCycle returns a shortest path from start back to itself, with start at both
// ends, or nil if there is none.
func FindCycle[N comparable](start N, dependencies func(N) []N) []N {
	predecessors := map[N]N{}
	for queue := []N{start}; len(queue) > 0; queue = queue[1:] {
		for _, next := range dependencies(queue[0]) {
			if _, seen := predecessors[next]; seen {
				continue
			}
			predecessors[next] = queue[0]
			if next != start {
				queue = append(queue, next)
				continue
			}
			path := []N{start}
			for n := queue[0]; n != start; n = predecessors[n] {
				path = append(path, n)
			}
			path = append(path, start)
			slices.Reverse(path)
			return path
		}
	}
	return nil
}
