//go:build !race

package simulation

const isRaceEnabled = false
