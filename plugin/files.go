package plugin

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/plugin/internal/deno"
)

const (
	maxWatchedFiles = 20_000
	maxWatchedBytes = 4 << 30
)

// watchedFile is a file that a plugin's results may depend on.
type watchedFile struct {
	name string // relative to its grant, so that moving an installation changes nothing
	path string
	info fs.FileInfo
}

type watchedFiles []watchedFile

// listWatchedFiles lists a plugin's module, its lockfile, and the files that it may read. It omits those that the
// plugin may also write: they are its own state, and change frequently.
func listWatchedFiles(sandbox deno.Sandbox) (watchedFiles, error) {
	w := fileWalker{skip: sandbox.Permissions.Write, seen: map[string]bool{}}
	if path := sandbox.Source.Path; path != "" {
		w.addFile("module", path)
	}
	w.addFile("lock", sandbox.LockFile)
	for i, grant := range sandbox.Permissions.Read {
		if err := w.walkPath(fmt.Sprint(i), grant); err != nil {
			return w.found, fmt.Errorf("%s: %w", grant, err)
		}
	}
	return w.found, nil
}

type fileWalker struct {
	found   watchedFiles
	skip    []string
	seen    map[string]bool // directories, since symbolic links can form a loop
	entries int
	bytes   int64
}

// addFile records path if it is a regular file, and reports whether it is a directory. A path that the service
// cannot stat is skipped, as the plugin cannot read it either.
func (w *fileWalker) addFile(name, path string) (isDir bool) {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	if info.Mode().IsRegular() {
		w.found = append(w.found, watchedFile{name, path, info})
		w.bytes += info.Size()
	}
	return info.IsDir()
}

func (w *fileWalker) walkPath(name, path string) error {
	if slices.ContainsFunc(w.skip, func(grant string) bool { return strings.HasPrefix(path+"/", grant+"/") }) {
		return nil
	}
	isDir := w.addFile(name, path)
	w.entries++
	if w.entries > maxWatchedFiles || w.bytes > maxWatchedBytes {
		return fmt.Errorf("more than %d files or %d GiB; narrow permissions.read", maxWatchedFiles, maxWatchedBytes>>30)
	}
	if !isDir {
		return nil
	}
	target, _ := filepath.EvalSymlinks(path)
	if w.seen[target] {
		return nil
	}
	w.seen[target] = true
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if err := w.walkPath(name+"/"+entry.Name(), filepath.Join(path, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// metadataFingerprint changes when a file's name, size or modification time does.
func (f watchedFiles) metadataFingerprint() string {
	parts := make([]string, len(f))
	for i, file := range f {
		parts[i] = fmt.Sprint(file.name, " ", file.info.Size(), file.info.ModTime().UnixNano())
	}
	return hashParts(parts...)
}

// hashContents changes when a file's content does.
func (f watchedFiles) hashContents() (string, error) {
	var parts []string
	for _, file := range f {
		sum, err := hashFile(file.path)
		if err != nil && !os.IsPermission(err) && !os.IsNotExist(err) {
			return "", err
		}
		parts = append(parts, file.name, sum)
	}
	return hashParts(parts...), nil
}

func hashFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	sum := sha256.New()
	if _, err := io.Copy(sum, io.LimitReader(f, maxWatchedBytes)); err != nil {
		return "", err
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}
