package plugin_test

import (
	"strings"
	"testing"
)

func TestOptionsArriveAsWritten(t *testing.T) {
	t.Parallel()
	f := newPluginFixture(t)
	f.writePlugin("p", `functions: { show: () => JSON.stringify(options) }`)
	configs, err := parseConfigs(`plugins:
  - package: ./p.js
    options:
      quoted: ["0120", '1.10', !!str 0x10]
      numbers: [0, 120, -1.5, 0.1, 9007199254740991, 0.30000000000000004]
      words: [NO, yes, on, Off, y, 12:30:45, 190:20:30.15, 2024-01-31, 2024-1-5 10:00:00, 1.2.3, 1e999, <<]
      constants: [true, False, null, ~]
      keys: {0120: a, 1.10: b, true: c, ~: d, &n 5.5: e, 2024-01-31: f}
      base: &base {rate: *n}
      merged: {<<: *base, *n : g}`)
	f.expectNoError(err)
	actual, err := f.callFunction(f.openSet(configs...), "show")
	const expected = `{"base":{"rate":5.5},"constants":[true,false,null,null],` +
		`"keys":{"0120":"a","1.10":"b","2024-01-31":"f","5.5":"e","true":"c","~":"d"},"merged":{"5.5":"g","rate":5.5},` +
		`"numbers":[0,120,-1.5,0.1,9007199254740991,0.30000000000000004],"quoted":["0120","1.10","0x10"],` +
		`"words":["NO","yes","on","Off","y","12:30:45","190:20:30.15","2024-01-31","2024-1-5 10:00:00","1.2.3","1e999","<<"]}`
	if err != nil || actual.Text() != expected {
		t.Errorf("got %s, %v\nexpected %s", actual.Text(), err, expected)
	}
}

func TestOptionsThatYAMLWouldChangeAreRefused(t *testing.T) {
	const head = "plugins:\n  - package: ./a.ts\n    "
	for scalar := range strings.FieldsSeq(`0120 0189 -012 00 -0 +5 1_000 0x10 0o17 0b11 1e3 1.5E-3 1.10 1.0 .5 5. .inf .nan
		9007199254740993 12345678901234567890123 0.12345678901234567890`) {
		for _, options := range []string{"options: {account: %}", "options: {a: [{b: [%]}]}", "<<: {options: {<<: {a: %}}}", "options: {&k %: x, b: *k}"} {
			_, err := parseConfigs(head + strings.Replace(options, "%", scalar, 1))
			expectError(t, err, "line 3: the option value "+scalar+` would not reach the plugin as written; quote it, as in "`+scalar+`"`)
		}
	}
	for text, expected := range map[string]string{
		"options: {a: !!int '0120'}":        "line 3: the option value 0120",
		"options: {a: !!binary aGk=}":       "line 3: options cannot have the YAML tag !!binary",
		"options: {password: !abc def}":     "line 3: options cannot have the YAML tag !abc",
		"options: {rate: 1,5}":              "line 3: an option has no value",
		"options:\n      color: #fff":       "line 4: an option has no value",
		"options: {[a, b]: c}":              "line 3: an option's key is a list",
		"options: {1: a, '1': b}":           "already defined",
		"options: &loop {a: *loop}":         "contains itself",
		"timeoutMs: 0500":                   "line 3: timeoutMs takes a whole number",
		"lockFile: &a 01\n    memoryMb: *a": "memoryMb takes a whole number",
	} {
		_, err := parseConfigs(head + text)
		expectError(t, err, expected)
	}
}
