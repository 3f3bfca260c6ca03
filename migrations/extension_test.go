package migrations

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"
)

func readExtensionFile(t *testing.T, name string) []byte {
	t.Helper()
	text, err := os.ReadFile("../sql/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	for name, expected := range GenerateExtensionFiles() {
		if string(readExtensionFile(t, name)) != expected {
			t.Errorf(`sql/%s does not match migrations/: run "make sql"`, name)
		}
	}
}

func TestReleasedScriptsAreUnchanged(t *testing.T) {
	for name, expected := range map[string]string{
		"steel--1.sql": "9aed360853cc7b8f3ce00888c4fae91e5f2b9134f301b09514b17e788782cce4",
	} {
		if actual := fmt.Sprintf("%x", sha256.Sum256(readExtensionFile(t, name))); actual != expected {
			t.Errorf("sql/%s has the SHA-256 %s, expected %s: a released script is never edited", name, actual, expected)
		}
	}
}
