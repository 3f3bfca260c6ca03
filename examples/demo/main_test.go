package main

import (
	"strings"
	"testing"
)

func TestDemoPrintsTheTablesBeforeAndAfter(t *testing.T) {
	var out strings.Builder
	if err := runDemo(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	rest := strings.Join(strings.Fields(strings.ReplaceAll(out.String(), "│", "")), " ")
	for _, expected := range []string{
		"1 Desk lamp 39.90 0.19 20 17",
		"1 Corner Books t 361.93", // 2 × 39.90 × 1.19 + 10 × 24.95 × 1.07
		"2 Harbour Cafe f 47.48",
		"1 Desk lamp 44.90 0.19 20 14",
		"1 Corner Books t 361.93",
		"2 Harbour Cafe f 293.81", // 4 × 44.90 × 1.19 + 3 × 24.95 × 1.07
		`1 -3 sale {"id": 3} update`,
	} {
		var found bool
		_, rest, found = strings.Cut(rest, expected)
		if !found {
			t.Fatalf("%q is missing or out of order in:\n%s", expected, &out)
		}
	}
}
