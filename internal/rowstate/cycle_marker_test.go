package rowstate

import (
	"strconv"
	"testing"
)

func TestCycleMarkerDetectsCycleWithinThreeRounds(t *testing.T) {
	for _, length := range []int{1, 2, 3, 16, 17, 1000} {
		var marker CycleMarker
		for stepCount := 0; marker != CycleDetected; stepCount++ {
			if stepCount > 3*length {
				t.Fatalf("a cycle of %d rows was not detected in %d steps", length, stepCount)
			}
			marker = marker.Next(1, strconv.Itoa(stepCount%length))
		}
	}
}

func TestCycleMarkerIncreasesAlongChain(t *testing.T) {
	var marker CycleMarker
	for row := range 5000 {
		next := marker.Next(1, strconv.Itoa(row))
		if next <= marker || next == CycleDetected {
			t.Fatalf("row %d of a chain got the marker %q after %q", row, next, marker)
		}
		marker = next
	}
}
