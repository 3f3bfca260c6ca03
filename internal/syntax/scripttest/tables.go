package scripttest

import (
	_ "embed"
	"regexp"
	"testing"

	"github.com/pgsteel/pgsteel/internal/catalog"
)

//go:embed tables.json
var tables []byte

var onTable = regexp.MustCompile(`(?m)^; on (\S+)$`)

// Table returns the table that a script asks for with the comment "; on NAME", or nil.
func Table(t testing.TB, script string) *catalog.Table {
	t.Helper()
	match := onTable.FindStringSubmatch(script)
	if match == nil {
		return nil
	}
	schema, err := catalog.Parse(tables)
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range schema.Tables {
		if table.String() == match[1] {
			return table
		}
	}
	t.Fatalf("tables.json has no table %s", match[1])
	return nil
}
