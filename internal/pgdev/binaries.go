package pgdev

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// BinEnv names the environment variable that selects PostgreSQL's bin directory.
const BinEnv = "PGSTEEL_PG_BIN"

// minMajorVersion is the first release whose pgoutput sends messages and streams large transactions.
const minMajorVersion = 14

// ErrNotInstalled means that no usable PostgreSQL server was found.
var ErrNotInstalled = errors.New("no PostgreSQL server of version 14 or later was found: " +
	"install one (apt-get install postgresql, or brew install postgresql@17), or set " + BinEnv + " to its bin directory")

// FindBin returns the directory that holds PostgreSQL's server programs. It uses PGSTEEL_PG_BIN if set, and
// otherwise tries pg_config, PATH, the directories that Debian, Red Hat and Homebrew use, and the .tools directory
// of a checkout.
func FindBin(ctx context.Context) (string, error) {
	if dir := os.Getenv(BinEnv); dir != "" {
		if err := checkBin(ctx, dir); err != nil {
			return "", fmt.Errorf("%s=%s: %w", BinEnv, dir, err)
		}
		return filepath.Abs(dir)
	}
	for _, dir := range listCandidateDirectories(ctx) {
		if checkBin(ctx, dir) == nil {
			return dir, nil
		}
	}
	return "", ErrNotInstalled
}

func listCandidateDirectories(ctx context.Context) []string {
	var dirs []string
	if out, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
		dirs = append(dirs, strings.TrimSpace(string(out)))
	}
	if path, err := exec.LookPath("postgres"); err == nil {
		path, err = filepath.EvalSymlinks(path)
		if err == nil {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	patterns := []string{
		"/usr/lib/postgresql/*/bin",
		"/usr/pgsql-*/bin",
		"/opt/homebrew/opt/postgresql*/bin",
		"/usr/local/opt/postgresql*/bin",
		"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	}
	if root := findCheckoutRoot(); root != "" {
		patterns = append(patterns, filepath.Join(root, ".tools", "pg[0-9]*", "bin"))
	}
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern) // A malformed pattern just matches nothing.
		slices.Reverse(matches)              // Newest first.
		dirs = append(dirs, matches...)
	}
	return dirs
}

// findCheckoutRoot returns the nearest directory, from the working one upward, that holds pgsteel's set-up script.
func findCheckoutRoot() string {
	dir, err := os.Getwd()
	for err == nil && dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "scripts", "tool.sh")); err == nil {
			return dir
		}
		dir = filepath.Dir(dir)
	}
	return ""
}

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// checkBin returns an error if dir cannot run a cluster. Client-only packages lack the server, and a wrapper
// script would intercept the signals meant for it.
func checkBin(ctx context.Context, dir string) error {
	for _, name := range []string{"postgres", "initdb", "pg_basebackup"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("%s is missing; name the bin directory of a PostgreSQL server", name)
		}
	}
	server := filepath.Join(dir, "postgres")
	if isScript(server) {
		return errors.New("postgres is a wrapper script; name the directory of the program that it runs")
	}
	out, err := exec.CommandContext(ctx, server, "--version").Output()
	if err != nil {
		return fmt.Errorf("run postgres --version: %w", err)
	}
	match := versionPattern.FindSubmatch(out)
	if match == nil {
		return fmt.Errorf("postgres --version printed %q", out)
	}
	if major, _ := strconv.Atoi(string(match[1])); major < minMajorVersion {
		return fmt.Errorf("this is PostgreSQL %d, and pgsteel needs %d or later", major, minMajorVersion)
	}
	return nil
}

func isScript(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	var magic [2]byte
	_, err = f.Read(magic[:])
	return err == nil && string(magic[:]) == "#!"
}
