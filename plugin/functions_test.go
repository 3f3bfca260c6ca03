package plugin_test

import (
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/plugin"
	"github.com/pgsteel/pgsteel/vet"
)

func TestValuesRoundTripExactly(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	set := f.openSet(f.writePlugin("p", `functions: {
		echo: (x) => x,
		show: (x) => (x?.constructor?.name ?? "") + " " + (x instanceof Map ? x.size : JSON.stringify(x)),
	}`))
	at := time.Date(2027, 1, 4, 12, 30, 0, 1000, time.UTC)
	object, err := plugin.Hash(plugin.String("__proto__"), parseNumber("0.1"))
	f.expectNoError(err)
	table, err := plugin.Hash(plugin.Int(1), plugin.List(plugin.Int(2)))
	f.expectNoError(err)
	period, err := value.Range(value.Bound{Value: plugin.Date(at), Inclusive: true}, value.Bound{Value: value.InfiniteBound})
	f.expectNoError(err)
	for _, c := range []struct {
		v    value.Value
		seen string
	}{
		{value.Null, " null"},
		{plugin.Bool(false), "Boolean false"},
		{plugin.Int(1<<53 - 1), "Number 9007199254740991"},
		{plugin.Int(1<<53 + 1), `BigInt "9007199254740993"`},
		{plugin.Int(math.MinInt64), `BigInt "-9223372036854775808"`},
		{parseNumber("1e30"), `BigInt "1000000000000000000000000000000"`},
		{parseNumber("-0.1"), `Decimal "-0.1"`},
		{parseNumber("7/2"), `Decimal "3.5"`},
		{parseNumber("1e-30"), `Decimal "0.000000000000000000000000000001"`},
		{parseNumber("12345678901234567890.123456789012345678901"), `Decimal "12345678901234567890.123456789012345678901"`},
		{plugin.String("007"), `String "007"`},
		{plugin.String("\"\n\x00<é😀\u2028"), "String \"\\\"\\n\\u0000<é😀\u2028\""},
		{value.Money(parseNumber("9.99"), "EUR"), `Money {"amount":"9.99","currency":"EUR"}`},
		{plugin.Date(at), `PlainDate "2027-01-04"`},
		{value.Timestamp(plugin.Instant(at).Micros()), `PlainDateTime "2027-01-04T12:30:00.000001"`},
		{plugin.Instant(at), `Instant "2027-01-04T12:30:00.000001Z"`},
		{value.Interval(1, -2, math.MaxInt64), `Interval {"months":1,"days":-2,"microseconds":"9223372036854775807"}`},
		{value.TimeOfDay(value.MicrosPerDay), `TimeOfDay {"months":0,"days":0,"microseconds":86400000000}`},
		{period, `Range {"lower":"2027-01-04","upper":"infinity","brackets":"[)"}`},
		{value.EmptyRange(), `Range {"lower":null,"upper":null,"brackets":"empty"}`},
		{plugin.List(), "Array []"},
		{plugin.List(plugin.String("e"), plugin.String("no error")), `Array ["e","no error"]`},
		{object, `Object {"__proto__":"0.1"}`},
		{table, "Map 1"},
	} {
		if got, err := f.callFunction(set, "echo", c.v); err != nil || !value.Interchangeable(got, c.v) {
			t.Errorf("%s came back as %s, %v", c.v, got, err)
		}
		if got, err := f.callFunction(set, "show", c.v); err != nil || got.Text() != c.seen {
			t.Errorf("%s arrived as %s, %v; expected %s", c.v, got.Text(), err, c.seen)
		}
	}
	f.expectResult("0.3333333333333333333333333333", set, "echo", parseNumber("1/3"))
	long := plugin.String(strings.Repeat("é😀", 100_000))
	if got, err := f.callFunction(set, "echo", long); err != nil || !value.Equal(got, long) {
		t.Errorf("a long string was changed: %v", err)
	}
}

func TestResults(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	set := f.openSet(f.writePlugin("p", `functions: { run: async (code) => eval(code) }`))
	for code, expected := range map[string]string{
		`steel.decimal("1.0832")`: "1.0832", "0.1": "0.1", "1e-7": "0.0000001", "2n ** 64n": "18446744073709551616", "new Set([1])": "(1)",
		`steel.range(0.5, null, "(]")`: "(0.5,)",
	} {
		f.expectResult(expected, set, "run", plugin.String(code))
	}
	for code, expected := range map[string]string{
		"throw Error('https://me:secret@registry/a')": "run: https://registry/a",
		"0 / 0":                        "run: the result is NaN",
		"2 ** 53 + 1":                  "may have lost digits",
		"() => 1":                      "a function cannot be returned",
		"new URL('file:///')":          "a URL cannot be returned",
		`steel.decimal("1,5")`:         "not a decimal number",
		`steel.decimal("1e999999999")`: "too large",
		`steel.money(1, "EURO")`:       "ISO 4217",
		"const a = []; a.push(a); a":   "nested more than",
		"throw new Error('a\\0\\nb')":  "plugin p: run: a  b",
	} {
		f.expectCallFailure(expected, set, "run", plugin.String(code))
	}
	if status := set.Status()[0]; status.Restarts != 0 {
		t.Errorf("a function's error restarted the worker: %+v", status)
	}
}

func TestUnencodableArguments(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	batcher := f.openSet(f.writePlugin("p", `functions: { f: (x) => 1 }`)).NewCallBatcher()
	shared := plugin.Int(1)
	deep := plugin.List()
	for range 100 {
		shared = plugin.List(shared, shared)
	}
	for range 2000 {
		deep = plugin.List(deep)
	}
	for expected, arg := range map[string]value.Value{
		"a procedure cannot be passed": value.Proc(&value.Procedure{}), "larger than 1048576 bytes": shared, "nested more than": deep,
	} {
		_, err := batcher.Call("f", []value.Value{arg})
		expectError(t, err, expected)
		if _, retried := errors.AsType[*plugin.Failure](err); retried {
			t.Errorf("%v would be retried for ever", err)
		}
	}
}

func TestSignaturesIncludeArity(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	set := f.openSet(f.writePlugin("p", `functions: {
		two: (a, b) => 0,
		some: { minArgs: 1, maxArgs: 2, call: (a, b = 1) => 0 },
		"any?": { maxArgs: Infinity, call: (...all) => all.length },
	}`))
	expected := []vet.Signature{
		{Name: "two", MinArgs: 2, MaxArgs: 2, Plugin: true},
		{Name: "some", MinArgs: 1, MaxArgs: 2, Plugin: true},
		{Name: "any?", MaxArgs: -1, Plugin: true},
	}
	if got := set.Signatures(); !reflect.DeepEqual(got, expected) {
		t.Errorf("got %+v", got)
	}
	f.expectResult("3", set, "any?", makeIntValues(7, 8, 9)...)
}

func TestInvalidPluginsAreRejected(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ members, expected string }{
		{`functions: { round: (x) => 0 }`, "round would replace a builtin"},
		{`functions: { if: (x) => 0 }`, "if would replace a builtin"},
		{`functions: { steel_get_column: (x) => 0 }`, "would replace a builtin"},
		{`functions: { $qty: () => 0 }`, "starts with a letter"},
		{`functions: { f: 1 }`, "is not a function"},
		{`functions: { f: { minArgs: 2, maxArgs: 1, call() {} } }`, "cannot take from 2 to 1"},
		{`afterbatch() {}`, "afterbatch is not a hook"},
		{`name: "two words"`, "its name is"},
		{`x: nonsense`, "nonsense is not defined"},
		{`x: (`, "p.js"},
	} {
		t.Run(c.expected, func(t *testing.T) {
			f := newPluginFixture(t)
			f.expectOpenError(c.expected, f.writePlugin("p", c.members))
		})
	}
	f := newPluginFixture(t)
	a := f.writePlugin("a", `functions: { f: () => 1 }`)
	f.expectOpenError("f is already provided by plugin a", a, f.writePlugin("b", `functions: { f: () => 2 }`))
	f.expectOpenError("another plugin is already named a", a, a)
	f.writeFile("a.js", "export const x = 1;")
	f.expectOpenError("default export must be a function", a)
}

func TestConsoleGoesToTheLog(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	set := f.openSet(f.writePlugin("p", `functions: { f() {
		for (const method of Object.keys(console)) if (method !== "Console") console[method]?.call?.(console, "x");
		console.log("rate", 1.5);
		return 1;
	} }`))
	f.expectResult("1", set, "f")
	f.waitForLog(`{"level":"info","plugin":"./p.js","message":"rate 1.5"}`)
}

func TestFingerprint(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	f.writeFile("data/rate", "1")
	f.writeFile("data/state/log", "")
	config := f.writePlugin("p", `functions: { rate: ((rate) => () => rate)(Deno.readTextFileSync("data/rate")) }`)
	config.Permissions = plugin.Permissions{Read: []string{"data"}, Write: []string{"data/state"}}
	getFingerprint := func(set *plugin.Set) string { return set.Fingerprint([]string{"rate"}, "t", "c") }
	set := f.openSet(config)
	first := getFingerprint(set)
	if first == "" || set.Fingerprint(nil, "t", "c") != "" || getFingerprint(f.openSet(config)) != first {
		t.Fatal("the fingerprint must be stable, and only for scripts that use the plugin")
	}
	f.writeFile("data/rate", "1")
	f.writeFile("data/state/log", "its own state")
	if set.Refresh(t.Context()) || getFingerprint(set) != first {
		t.Error("the fingerprint changed although no input did")
	}

	batcher := set.NewCallBatcher()
	_, _ = batcher.Call("rate", nil)
	batcher.Flush(t.Context(), waitTimeout)
	f.writeFile("data/rate", "22")
	if !set.Refresh(t.Context()) || set.Refresh(t.Context()) {
		t.Error("Refresh must report a changed file, once")
	}
	if v, err := batcher.Call("rate", nil); !errors.Is(err, plugin.ErrPending) {
		t.Errorf("a result from before the change was used: %s, %v", v, err)
	}
	f.expectResult(`"22"`, set, "rate")
	seen := map[string]bool{first: true, getFingerprint(set): true}

	f.writePlugin("p", `functions: { rate: () => 3 }`)
	set.Refresh(t.Context())
	f.expectResult("3", set, "rate")
	seen[getFingerprint(set)] = true
	config.Options = map[string]any{"x": 1}
	seen[getFingerprint(f.openSet(config))] = true
	if len(seen) != 4 {
		t.Errorf("a file, the code and the options gave %d fingerprints; expected 4", len(seen))
	}

	f.writePlugin("p", `functions: { rate: (currency) => 3 }`)
	set.Refresh(t.Context())
	f.expectCallFailure("restart the service", set, "rate")
}
