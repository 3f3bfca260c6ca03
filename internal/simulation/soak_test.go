//go:build soak

package simulation

import "testing"

// TestSoakSeeds starts after the seeds of TestSeeds.
func TestSoakSeeds(t *testing.T) { runSeeds(t, 10_001, 1_000_000) }
