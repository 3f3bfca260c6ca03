package plugin_test

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/plugin"
	"github.com/pgsteel/pgsteel/vet"
)

func TestManual(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	page, err := os.ReadFile("../docs/plugins.md")
	f.expectNoError(err)
	block := func(language string) string {
		_, rest, _ := strings.Cut(string(page), "```"+language+"\n")
		code, _, _ := strings.Cut(rest, "```")
		return code
	}
	f.writeFile("vat.ts", block("ts"))
	f.writeFile("vat.json", `{"DE": "0.19"}`)
	configs, err := parseConfigs(block("yaml"))
	f.expectNoError(err)
	set := f.openSet(configs...)
	f.expectResult("0.19", set, "vat-rate", plugin.String("DE"))
	f.expectNoError(set.Deliver(t.Context(), "vat", sampleBatch()))
	f.waitForLog("2 rows changed")

	var documented bytes.Buffer
	f.expectNoError(json.Compact(&documented, []byte(block("json"))))
	var seen []byte
	_, problems := vet.Check("(* $qty 2)", vet.Env{
		Names:     vet.NewNames(vet.Signature{Name: "*", MaxArgs: -1}),
		Transform: func(ast []byte) ([]byte, error) { seen = ast; return ast, nil },
	})
	if problems != nil || documented.String() != string(seen) {
		t.Errorf("transformAst gets %s, %v", seen, problems)
	}
}
