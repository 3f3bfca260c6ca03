package plugin_test

import (
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/examples/plugins/trusted/luhn"
	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/plugin"
)

func openExample(t *testing.T, name string) (*pluginFixture, *plugin.Set) {
	f := newPluginFixture(t)
	f.opts.BaseDir = "../examples/plugins/" + name
	configs, err := parseConfigs(f.readFile("pgsteel.yaml"))
	f.expectNoError(err)
	return f, f.openSet(configs...)
}

func TestRatesExample(t *testing.T) {
	t.Parallel()
	f, set := openExample(t, "rates")
	f.expectResult("1.0832", set, "fx-rate", plugin.String("EUR"))
	f.expectResult(value.Null.String(), set, "fx-rate", value.Null)
	f.expectCallFailure("./rates.json has no rate for XXX", set, "fx-rate", plugin.String("XXX"))
}

// TestIBANExample fetches the pinned package from the npm registry.
func TestIBANExample(t *testing.T) {
	t.Parallel()
	f, set := openExample(t, "iban")
	f.expectResult(plugin.Bool(true).String(), set, "iban-valid?", plugin.String("GB82 WEST 1234 5698 7654 32"))
	f.expectResult(plugin.Bool(false).String(), set, "iban-valid?", plugin.String("GB82 WEST 1234 5698 7654 33"))
	if strings.Contains(f.readFile("deno.lock"), "://") {
		t.Error("the lockfile names a registry, so it would not work with another")
	}
}

func TestTrustedExample(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	f.opts.Trusted = []plugin.Plugin{luhn.Plugin{}}
	set := f.openSet()
	for number, valid := range map[string]bool{"79927398713": true, "4111 1111 1111 1111": true, "79927398710": false, "12x": false, "": false} {
		f.expectResult(plugin.Bool(valid).String(), set, "luhn-valid?", plugin.String(number))
	}
	f.expectCallFailure("expected a string, got a number", set, "luhn-valid?", plugin.Int(1))
}
