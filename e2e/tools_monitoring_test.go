package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// fetchEndpoint returns the status and body of a page, or 0 if nothing listens.
func fetchEndpoint(t *testing.T, address, path string) (status int, body string) {
	t.Helper()
	response, err := http.Get("http://" + address + path)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

func checkMonitoringEndpoints(t *testing.T, binary installedBinary) {
	db := steeltest.InstallIn(t, pgtest.Cluster(t, nil))
	dir, address := t.TempDir(), findUnusedAddress(t).String()
	writePublicFile(t, dir, "half.ts", `export default () => ({ name: "half", functions: { half: (n) => n / 2 } });`)
	config := writePublicFile(t, dir, "pgsteel.yaml", fmt.Sprintf("listen: %s\nplugins: [./half.ts]\n", address))
	binary.serve(t, db.DSN, "--config", config)
	waitForPage := func(path string, status int, text string) {
		t.Helper()
		pgtest.WaitUntil(t, fmt.Sprintf("%s gives %d and %q", path, status, text), func() bool {
			actual, body := fetchEndpoint(t, address, path)
			return actual == status && strings.Contains(body, text)
		})
	}
	waitForPage("/healthz", http.StatusOK, "")
	waitForPage("/readyz", http.StatusOK, "")

	db.Exec(`CREATE TABLE lines (id int PRIMARY KEY, share numeric); INSERT INTO lines VALUES (0), (2), (4);
		SELECT steel.register('lines', 'share', '(/ (half 8) $id)');
		SELECT steel.register_posting('lines', 'stock', '(quantity-add "all" $id)')`)
	db.Wait()
	for _, sample := range []string{"leader 1", "row_errors 1", "broken_scripts 0", "ledger_entries_total 2", `plugin_up{plugin="half"} 1`} {
		waitForPage("/metrics", http.StatusOK, "\npgsteel_"+sample+"\n")
	}
	_, metrics := fetchEndpoint(t, address, "/metrics")
	for _, name := range listMetricNames(t, "../deploy/alerts.yaml", "../docs/operations.md") {
		if !strings.Contains(metrics, "# TYPE "+name+" ") {
			t.Errorf("there is no metric %s", name)
		}
	}

	if err := db.Cluster.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	waitForPage("/readyz", http.StatusServiceUnavailable, "")
	waitForPage("/metrics", http.StatusOK, "\npgsteel_leader 0\n")
	waitForPage("/healthz", http.StatusOK, "")
	if err := db.Cluster.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	waitForPage("/readyz", http.StatusOK, "")
}

func listMetricNames(t *testing.T, paths ...string) (names []string) {
	t.Helper()
	for _, path := range paths {
		text, err := os.ReadFile(path)
		found := regexp.MustCompile(`pgsteel_[a-z_]+`).FindAllString(string(text), -1)
		if len(found) == 0 {
			t.Fatalf("%s names no metric: %v", path, err)
		}
		names = append(names, found...)
	}
	return names
}
