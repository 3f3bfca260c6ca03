// Package migrations is the one source of the schema steel.
//
// Each numbered directory takes the tables to that version. The directory current holds the
// functions, views and privileges of the latest version, and every installation or upgrade ends by applying it
// with CREATE OR REPLACE, so users' views over them survive. The directory prelude runs before all others.
// The files of a directory run in name order.
package migrations

import (
	"embed"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
)

//go:embed */*.sql
var files embed.FS

// readDirectory returns the concatenated SQL files of a directory, or "" if it has none.
func readDirectory(directory string) string {
	names, _ := fs.Glob(files, directory+"/*.sql") // The pattern is well formed.
	var parts []string
	for _, name := range names {
		text, _ := files.ReadFile(name) // Glob has just found it.
		parts = append(parts, string(text))
	}
	return strings.Join(parts, "\n")
}

// GetLatestVersion returns the version of the schema that this build uses.
func GetLatestVersion() int {
	directories, _ := fs.Glob(files, "[0-9]*") // The pattern is well formed.
	return len(directories)
}

// buildUpgradeScript returns the SQL that takes the schema from a version, which may be 0, to the latest.
func buildUpgradeScript(from int) string {
	parts := []string{readDirectory("prelude")}
	for version := from + 1; version <= GetLatestVersion(); version++ {
		parts = append(parts, readDirectory(strconv.Itoa(version)))
	}
	versionFunction := fmt.Sprintf("CREATE OR REPLACE FUNCTION steel.version() RETURNS int LANGUAGE sql IMMUTABLE RETURN %d;\n", GetLatestVersion())
	return strings.Join(append(parts, versionFunction, readDirectory("current")), "\n")
}
