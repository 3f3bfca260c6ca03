// Gensql writes the files of the extension steel into a directory. "make sql" runs it.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/pgsteel/pgsteel/migrations"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: gensql DIR")
	}
	dir := os.Args[1]
	if err := os.MkdirAll(dir, 0o755); err != nil {
		log.Fatal(err)
	}
	for name, text := range migrations.GenerateExtensionFiles() {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
