package simulation

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestPurePackagesDoNotImportPgx(t *testing.T) {
	arguments := []string{"list", "-f", `{{.ImportPath}} {{join .Deps " "}}`}
	names := []string{"engine", "scheduler", "plan", "rowstate", "work", "script", "rowkey"}
	for _, name := range names {
		arguments = append(arguments, "../"+name)
	}
	output, err := exec.Command("go", arguments...).Output()
	lines := slices.Collect(strings.Lines(string(output)))
	if err != nil || len(lines) != len(names) {
		t.Fatalf("go list gave %d of %d packages: %v", len(lines), len(names), err)
	}
	for _, line := range lines {
		paths := strings.Fields(line)
		if i := slices.IndexFunc(paths, func(path string) bool { return strings.HasPrefix(path, "github.com/jackc/") }); i >= 0 {
			t.Errorf("%s depends on %s", paths[0], paths[i])
		}
	}
}

// findImpurity returns a description of a node that starts a goroutine or uses the clock, and otherwise "".
func findImpurity(node ast.Node) string {
	switch node := node.(type) {
	case *ast.GoStmt:
		return "a go statement"
	case *ast.ImportSpec:
		if node.Name != nil && node.Path.Value == `"time"` {
			return "an import of time under another name"
		}
	case *ast.SelectorExpr:
		clockFunctions := []string{"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker"}
		if qualifier, ok := node.X.(*ast.Ident); ok && qualifier.Name == "time" && slices.Contains(clockFunctions, node.Sel.Name) {
			return "time." + node.Sel.Name
		}
	}
	return ""
}

func TestEngineAndSchedulerHaveNoClockOrGoroutine(t *testing.T) {
	for _, name := range []string{"engine", "scheduler"} {
		paths, err := filepath.Glob("../" + name + "/*.go")
		if err != nil || len(paths) == 0 {
			t.Fatalf("found no files of package %s: %v", name, err)
		}
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			files := token.NewFileSet()
			file, err := parser.ParseFile(files, path, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			for node := range ast.Preorder(file) {
				if impurity := findImpurity(node); impurity != "" {
					t.Errorf("%s has %s", files.Position(node.Pos()), impurity)
				}
			}
		}
	}
}
