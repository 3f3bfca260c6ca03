package inspect

import (
	"cmp"
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/script"
)

// The kinds of node, beside script.KindColumn and script.KindPosting for scripts.
const (
	NodeInput     = "input"
	NodeGenerated = "generated"
	NodeRows      = "rows"
	NodeLedger    = "ledger"
	NodeToday     = "today"
)

// Graph is the dependency graph of scripts.
type Graph struct {
	// Nodes is sorted by name. A node's ID is its index.
	Nodes []*Node `json:"nodes"`
}

// Node is a script, or something that scripts read or post to.
type Node struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
	Kind string `json:"kind"`
	// State is set for a script. Problem is the reason it cannot run, in which case Dependencies may be incomplete.
	State        string `json:"state,omitempty"`
	Problem      string `json:"problem,omitempty"`
	Dependencies []Edge `json:"needs"`
}

// Edge points to a dependency of a node.
type Edge struct {
	ID int `json:"id"`
	// Label is "" within a row, and otherwise names the kind of dependency, such as lookup, sum or posts.
	Label string `json:"how,omitempty"`
	// Cycle is true if the edge lies on a cycle, which crosses a foreign key.
	Cycle bool `json:"cycle,omitempty"`
}

type graphBuilder struct {
	dependencies
	Graph
	nodes map[any]*Node
}

// NewGraph returns the graph of scripts from one call of Bind.
func NewGraph(scripts []*script.Bound) *Graph {
	g := &graphBuilder{dependencies: newDependencies(scripts), Graph: Graph{Nodes: []*Node{}}, nodes: map[any]*Node{}}
	for _, b := range scripts {
		g.addScript(b)
	}
	found := slices.Clone(g.Nodes)
	slices.SortStableFunc(g.Nodes, func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
	for i, n := range g.Nodes {
		n.ID = i
	}
	for _, n := range g.Nodes {
		for i, e := range n.Dependencies {
			n.Dependencies[i].ID = found[e.ID].ID
		}
	}
	group := g.findComponents()
	for _, n := range g.Nodes {
		for i, e := range n.Dependencies {
			n.Dependencies[i].Cycle = group[n.ID] == group[e.ID]
		}
	}
	return &g.Graph
}

// findComponents returns the index of each node's strongly connected component, by node ID.
func (g *Graph) findComponents() []int {
	group := make([]int, len(g.Nodes))
	for i, members := range catalog.FindComponents(g.Nodes, func(n *Node) (upstream []*Node) {
		for _, e := range n.Dependencies {
			upstream = append(upstream, g.Nodes[e.ID])
		}
		return upstream
	}) {
		for _, n := range members {
			group[n.ID] = i
		}
	}
	return group
}

// Roots returns one node of each strongly connected component without incoming edges. Every node is reachable from
// them.
func (g *Graph) Roots() (roots []*Node) {
	group := g.findComponents()
	reached := map[int]bool{}
	for _, n := range g.Nodes {
		for _, e := range n.Dependencies {
			reached[group[e.ID]] = reached[group[e.ID]] || !e.Cycle
		}
	}
	for _, n := range g.Nodes {
		if !reached[group[n.ID]] {
			roots = append(roots, n)
			reached[group[n.ID]] = true
		}
	}
	return roots
}

func (g *graphBuilder) getOrAddNode(identity any, name, kind string) *Node {
	if g.nodes[identity] == nil {
		g.nodes[identity] = &Node{ID: len(g.Nodes), Name: name, Kind: kind, Dependencies: []Edge{}}
		g.Nodes = append(g.Nodes, g.nodes[identity])
	}
	return g.nodes[identity]
}

func (n *Node) addEdge(other *Node, label string) {
	if e := (Edge{ID: other.ID, Label: label}); !slices.Contains(n.Dependencies, e) {
		n.Dependencies = append(n.Dependencies, e)
	}
}

func (g *graphBuilder) getScriptNode(b *script.Bound) *Node {
	return g.getOrAddNode(b, b.String(), b.Kind)
}

func (g *graphBuilder) getLedgerNode(b *script.Bound, profile string) *Node {
	profile = cmp.Or(profile, b.Profile)
	return g.getOrAddNode([2]string{b.Table.Owner, profile}, "ledger "+profile, NodeLedger)
}

func (g *graphBuilder) getColumnNode(t *catalog.Table, c *catalog.Column) *Node {
	switch {
	case c == nil:
		return g.getOrAddNode(t, t.String(), NodeRows)
	case g.scriptByColumn[c] != nil:
		return g.getScriptNode(g.scriptByColumn[c])
	case len(c.Sources) == 0:
		return g.getOrAddNode(c, t.String()+"."+c.Name, NodeInput)
	}
	n := g.getOrAddNode(c, t.String()+"."+c.Name, NodeGenerated)
	for _, name := range c.Sources {
		if from := t.Column(name); from != nil {
			n.addEdge(g.getColumnNode(t, from), "")
		}
	}
	return n
}

func (g *graphBuilder) addScript(b *script.Bound) {
	n := g.getScriptNode(b)
	n.State, n.Problem = b.State, b.Reason
	if len(b.Problems) > 0 {
		n.Problem = b.ProblemSummary()
	}
	for _, e := range b.Exprs() {
		var role string
		switch e {
		case b.Frozen:
			role = "frozen_when"
		case b.Tenant:
			role = "profile"
		}
		forEachUse(b.Table, e, "", func(u columnUse) {
			if !u.isKey || len(catalog.FindComputingScripts(g.scriptByColumn, u.Table, u.Column)) > 0 {
				n.addEdge(g.getColumnNode(u.Table, u.Column), cmp.Or(role, u.access))
			}
		})
		for _, profile := range e.Balances {
			n.addEdge(g.getLedgerNode(b, profile), "balance")
			for _, postingScript := range g.listPostingScripts(b, profile) {
				g.getLedgerNode(b, profile).addEdge(g.getScriptNode(postingScript), "posts")
			}
		}
		if e.ReadsToday {
			n.addEdge(g.getOrAddNode(NodeToday, "today", NodeToday), role)
		}
		if e.Posts {
			g.getLedgerNode(b, "").addEdge(n, "posts")
		}
	}
}
