package cmd

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5"
	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/inspect"
	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/plugin"
)

func (p *program) graphCommand() *cli.Command {
	return &cli.Command{
		Name:  "graph",
		Usage: "draw what each script depends on",
		Description: `In the tree each script has what it reads below it. In Mermaid and DOT the arrows follow
the data. A cycle, which crosses a foreign key as in a tree of rows, is marked.

Examples:
  pgsteel graph
  pgsteel graph --format dot | dot -Tsvg > scripts.svg`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "format", Value: "tree", Usage: "draw in `FORMAT`: tree, mermaid or dot"},
			configFlag(), jsonFlag(),
		},
		Action: func(c *cli.Context) error {
			draw := map[string]func(*inspect.Graph){"tree": p.out.printTree, "mermaid": p.out.printMermaid, "dot": p.out.printDOT}[c.String("format")]
			if draw == nil {
				return usagef("--format must be tree, mermaid or dot")
			}
			return p.withInspection(func(c *cli.Context, conn *pgx.Conn, plugins *plugin.Set) error {
				scripts, err := inspect.LoadScripts(c.Context, conn, plugins)
				if err != nil {
					return err
				}
				graph := inspect.NewGraph(scripts)
				p.printReport(c, graph, func() { draw(graph) })
				return nil
			})(c)
		},
	}
}

// getTreePrefixes returns the prefix of a node's line in a tree, and the indent of its children's lines.
func getTreePrefixes(last bool) (prefix, indent string) {
	if last {
		return "└─ ", "   "
	}
	return "├─ ", "│  "
}

// formatWithNotes returns name followed by the non-empty notes.
func formatWithNotes(name string, notes ...string) string {
	notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" })
	if len(notes) == 0 {
		return name
	}
	return name + " (" + strings.Join(notes, ", ") + ")"
}

func getNodeNote(n *inspect.Node) string {
	switch {
	case n.Kind == inspect.NodeGenerated:
		return n.Kind
	case n.State == script.Live && n.Problem != "":
		return "cannot be read here"
	case n.State != script.Live:
		return n.State
	}
	return ""
}

func getEdgeNote(e inspect.Edge) string {
	if e.Cycle {
		return strings.TrimPrefix(e.Label+", cycle", ", ")
	}
	return e.Label
}

func (p *printer) printTree(g *inspect.Graph) {
	if len(g.Nodes) == 0 {
		p.printLine("This role has no scripts. Add one with steel.register.")
	}
	drawn := map[int]bool{}
	var draw func(e inspect.Edge, prefix, indent string)
	draw = func(e inspect.Edge, prefix, indent string) {
		n := g.Nodes[e.ID]
		if drawn[n.ID] && len(n.Dependencies) > 0 {
			p.printLine("%s%s", prefix, formatWithNotes(n.Name, getEdgeNote(e), "see above"))
			return
		}
		drawn[n.ID] = true
		p.printLine("%s%s", prefix, strings.TrimSuffix(formatWithNotes(n.Name, getEdgeNote(e), getNodeNote(n))+": "+n.Problem, ": "))
		for i, dependency := range n.Dependencies {
			prefix, childIndent := getTreePrefixes(i == len(n.Dependencies)-1)
			draw(dependency, indent+prefix, indent+childIndent)
		}
	}
	for _, root := range g.Roots() {
		draw(inspect.Edge{ID: root.ID}, "", "")
	}
}

func (p *printer) printMermaid(g *inspect.Graph) {
	p.printLine("flowchart LR")
	for _, n := range g.Nodes {
		shape := `(["%s"])`
		if n.State != "" {
			shape = `["%s"]`
		} else if n.Kind == inspect.NodeLedger {
			shape = `[("%s")]`
		}
		p.printLine("  n%d"+shape, n.ID, escapeMermaid(formatWithNotes(n.Name, getNodeNote(n))))
	}
	for _, n := range g.Nodes {
		for _, e := range n.Dependencies {
			arrow := "-->"
			if e.Cycle {
				arrow = "-.->"
			}
			if note := getEdgeNote(e); note != "" {
				arrow += `|"` + note + `"|`
			}
			p.printLine("  n%d %s n%d", e.ID, arrow, n.ID)
		}
	}
}

// escapeMermaid encodes as an entity each character that Mermaid, Markdown or HTML could interpret.
func escapeMermaid(s string) string {
	var b strings.Builder
	for _, r := range escapeControls(s, "") {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" ._()", r) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}

func (p *printer) printDOT(g *inspect.Graph) {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")
	p.printLine("digraph pgsteel {")
	p.printLine("  rankdir=LR;")
	for _, n := range g.Nodes {
		shape := "ellipse"
		if n.State != "" {
			shape = "box"
		} else if n.Kind == inspect.NodeLedger {
			shape = "cylinder"
		}
		p.printLine(`  n%d [label="%s", shape=%s];`, n.ID, quote.Replace(escapeControls(formatWithNotes(n.Name, getNodeNote(n)), "")), shape)
	}
	for _, n := range g.Nodes {
		for _, e := range n.Dependencies {
			var attributes string
			if e.Cycle {
				attributes = fmt.Sprintf(` [label="%s", style=dashed]`, getEdgeNote(e))
			} else if e.Label != "" {
				attributes = fmt.Sprintf(` [label="%s"]`, e.Label)
			}
			p.printLine("  n%d -> n%d%s;", e.ID, n.ID, attributes)
		}
	}
	p.printLine("}")
}
