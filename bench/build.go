package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// build is pgsteel compiled from one source tree.
type build struct {
	name            string
	sourceDirectory string
	binary          string
}

func (b *build) compile(ctx context.Context) error {
	_, err := runCommand(exec.CommandContext(ctx, "go", "build", "-C", b.sourceDirectory, "-o", b.binary, "./cmd/pgsteel"))
	return err
}

// buildRevision extracts a revision from the repository's history into directory, and compiles it.
func buildRevision(ctx context.Context, revision, directory string) (*build, error) {
	if err := os.Mkdir(directory, 0o700); err != nil {
		return nil, err
	}
	archive := filepath.Join(directory, "source.tar")
	if _, err := runCommand(exec.CommandContext(ctx, "git", "-C", "..", "archive", "--output", archive, "--end-of-options", revision)); err != nil {
		return nil, fmt.Errorf("cannot read -baseline %s; fetch the full history, or pass -baseline= for no comparison: %w", revision, err)
	}
	if _, err := runCommand(exec.CommandContext(ctx, "tar", "-x", "-f", archive, "-C", directory)); err != nil {
		return nil, err
	}
	b := &build{name: revision, sourceDirectory: directory, binary: filepath.Join(directory, "pgsteel")}
	return b, b.compile(ctx)
}
