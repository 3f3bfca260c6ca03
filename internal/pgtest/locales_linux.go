package pgtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgdev"
)

// StartClusterWithLocales is Cluster with locales that the host may lack. For "de_DE" the server
// knows "de_DE.UTF-8". The test must not be parallel, since this sets an environment variable.
func StartClusterWithLocales(t testing.TB, locales ...string) *pgdev.Cluster {
	t.Helper()
	directory, err := os.MkdirTemp("", "pgsteel-locales-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(directory) })
	if err := os.Chmod(directory, 0o755); err != nil { // The server may run as another user.
		t.Fatal(err)
	}
	for _, locale := range locales {
		if output, err := exec.Command("localedef", "-i", locale, "-f", "UTF-8", filepath.Join(directory, locale+".UTF-8")).CombinedOutput(); err != nil {
			t.Fatalf("compile the locale %s, whose source is in Debian's package locales: %v\n%s", locale, err, output)
		}
	}
	t.Setenv("LOCPATH", directory)
	return Cluster(t, nil)
}
