//go:build race

package simulation

const isRaceEnabled = true
