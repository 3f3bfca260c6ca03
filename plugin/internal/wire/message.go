package wire

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/pgsteel/pgsteel/internal/lazyregexp"
)

// SanitizeText converts a plugin's text to one short line that is safe for a terminal, a log and a text column.
func SanitizeText(text string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf("%.1000s", text)))
}

var urlPassword = lazyregexp.New(`://[^/\s]+@`)

// SanitizeError is SanitizeText for an error, without the password of a registry or proxy. Where Deno suggests a
// flag, which users cannot pass, it suggests the equivalent setting or command.
func SanitizeError(text string) string {
	text = SanitizeText(urlPassword().ReplaceAllString(text, "://"))
	if cause, flag, ok := strings.Cut(text, ", run again with the --allow-"); ok {
		if name, _, _ := strings.Cut(flag, " "); name != "all" {
			return cause + "; grant it under permissions." + name
		}
		return cause
	}
	for _, flag := range []string{"--no-remote", "--no-npm", "--cached-only"} {
		if strings.Contains(text, flag) {
			return text + "; to pin remote modules, run `pgsteel plugin lock`"
		}
	}
	return text
}
