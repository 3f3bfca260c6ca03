package plugin_test

import (
	"errors"
	"testing"

	"github.com/pgsteel/pgsteel/plugin"
)

func TestStartLimitsAnOutageToThePluginsScripts(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	const plugins = `functions: { rate: () => 2 }, columns: ["lines.net"], transformValue() {}`
	configs := []plugin.Config{f.writePlugin("p", plugins), f.writePlugin("other", `functions: { one: () => 1 }`)}
	startSet := func() *plugin.Set {
		set, err := plugin.Start(t.Context(), configs, f.opts)
		f.expectNoError(err)
		t.Cleanup(set.Close)
		return set
	}
	f.writeFile("p.js", "export default (")
	expectFailure(t, startSet().Outage(nil, "public.notes", "a"), "never loaded")

	f.writePlugin("p", plugins)
	f.expectNoError(startSet().Outage([]string{"rate"}, "public.lines", "net"))

	f.writeFile("p.js", "export default (")
	set := startSet()
	f.expectNoError(set.Outage([]string{"one"}, "public.notes", "a"))
	f.expectResult("1", set, "one")
	_, callErr := f.callFunction(set, "rate")
	for _, err := range []error{callErr, set.Outage([]string{"rate"}, "public.notes", "a"), set.Outage(nil, "public.lines", "net")} {
		if !errors.Is(err, plugin.ErrUnavailable) {
			t.Errorf("got %v, expected ErrUnavailable", err)
		}
	}
	if state := set.Status()[0].State; state != plugin.StateFailed {
		t.Errorf("the state is %s, expected %s", state, plugin.StateFailed)
	}

	f.writePlugin("p", plugins)
	f.waitUntil("Refresh reports the recovery", func() bool { return set.Refresh(t.Context()) })
	f.expectNoError(set.Outage([]string{"rate"}, "public.lines", "net"))
	f.expectResult("2", set, "rate")
}

func TestAFunctionsErrorIsNoOutage(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	set := f.openSet(f.writePlugin("p", `functions: { rate: () => { throw new Error("no such country"); } }`))
	_, err := f.callFunction(set, "rate")
	expectFailure(t, err, "no such country")
	if errors.Is(err, plugin.ErrUnavailable) || set.Refresh(t.Context()) || set.Outage([]string{"rate"}, "t", "c") != nil {
		t.Errorf("%v was taken for an outage", err)
	}
}
