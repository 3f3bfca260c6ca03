// Package luhn is a trusted plugin that checks card and account numbers: (luhn-valid? $number).
package luhn

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/pgsteel/pgsteel/plugin"
)

// Plugin is passed to cmd.Main.
type Plugin struct{}

// Name implements plugin.Plugin.
func (Plugin) Name() string { return "luhn" }

// Open implements plugin.Plugin.
func (Plugin) Open(context.Context, json.RawMessage) (plugin.Definition, error) {
	return plugin.Definition{
		Version:   "1",
		Functions: map[string]plugin.Function{"luhn-valid?": {MinArgs: 1, MaxArgs: 1, Call: callLuhnValid}},
	}, nil
}

func callLuhnValid(args []plugin.Value) (plugin.Value, error) {
	number := args[0]
	if number.IsNull() {
		return number, nil
	}
	if number.TypeName() != "string" {
		return plugin.Value{}, fmt.Errorf("expected a string, got a %s", number.TypeName())
	}
	return plugin.Bool(hasValidChecksum(strings.ReplaceAll(number.Text(), " ", ""))), nil
}

func hasValidChecksum(digits string) bool {
	sum := 0
	for i, char := range digits {
		if char < '0' || char > '9' {
			return false
		}
		digit := int(char - '0')
		if (len(digits)-i)%2 == 0 {
			digit = 2*digit/10 + 2*digit%10
		}
		sum += digit
	}
	return len(digits) > 1 && sum%10 == 0
}
