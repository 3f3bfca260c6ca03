package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
	"github.com/pgsteel/pgsteel/service"
)

// readOperationsExample returns the first example in a language from the operations manual.
func readOperationsExample(t *testing.T, language string) string {
	t.Helper()
	page, err := os.ReadFile("../docs/operations.md")
	_, rest, found := strings.Cut(string(page), "```"+language+"\n")
	if !found {
		t.Fatalf("the manual has no %s example: %v", language, err)
	}
	example, _, _ := strings.Cut(rest, "```")
	return example
}

func checkManualSetup(t *testing.T, binary installedBinary) {
	cluster, dir := pgtest.Cluster(t, nil), t.TempDir()
	admin := steeltest.Open(t, cluster, "postgres")
	admin.Super.Exec("CREATE ROLE app LOGIN PASSWORD '" + admin.Super.Conn().Config().Password + "'")
	admin.Super.Exec("CREATE DATABASE app OWNER app")
	admin.Program("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--dbname", admin.Super.DSN,
		"--file", writePublicFile(t, dir, "setup.sql", readOperationsExample(t, "sql")))

	db := steeltest.Open(t, cluster, "app")
	serviceDSN, app := installServiceRole(t, binary, db), db.As("app")
	mustOutput(t, binary.command(t, serviceDSN, "doctor"))
	binary.serve(t, serviceDSN)
	app.Exec("CREATE TABLE lines (id int PRIMARY KEY, twice int); INSERT INTO lines VALUES (21); SELECT steel.register('lines', 'twice', '(* 2 $id)')")
	app.Wait()
	app.ExpectRows("SELECT twice FROM lines", "42")

	config, err := service.LoadConfig(writePublicFile(t, dir, "pgsteel.yaml", readOperationsExample(t, "yaml")))
	if err != nil || config.DSN == "" || config.Owners["app"] == "" || config.Listen == "" {
		t.Errorf("the manual's config file gave %+v, %v", config, err)
	}
}
