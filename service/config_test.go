package service

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLoadConfigNamesTheLineAndTheRemedy(t *testing.T) {
	for text, expectedSuffix := range map[string]string{
		"plugins:\n  - package: ./a.ts\n    options: {account: 0120}": "leading or trailing zero",
		"plugins:\n\t- ./a.ts":                "(line 2 is indented with a tab; use spaces)",
		"```yaml\nlisten: :80\n```":           "(line 1 is a Markdown fence; remove it)",
		"listen:\u00a0localhost\ndsn: port=1": "(line 1 has a no-break space, U+00A0; use a plain space)",
		"listne: localhost":                   "(the keys at the top are dsn, owners, listen, plugins and allow_unbounded_wal)",
	} {
		path := filepath.Join(t.TempDir(), "pgsteel.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := LoadConfig(path); err == nil || !strings.HasSuffix(err.Error(), expectedSuffix) {
			t.Errorf("%q: got %v, expected an error that ends in %q", text, err, expectedSuffix)
		}
	}
}
