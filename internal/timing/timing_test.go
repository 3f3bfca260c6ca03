package timing

import (
	"reflect"
	"testing"
	"time"
)

func TestBackoffDoublesUpToMax(t *testing.T) {
	backoff := Backoff{Min: time.Millisecond, Max: 5 * time.Millisecond}
	for failureCount, expected := range map[int]time.Duration{0: time.Millisecond, 2: 4 * time.Millisecond, 3: backoff.Max, 1000: backoff.Max} {
		if delay := backoff.GetDelay(failureCount); delay != expected {
			t.Errorf("GetDelay(%d) is %v, expected %v", failureCount, delay, expected)
		}
	}
}

func TestNewConfigSetsEveryField(t *testing.T) {
	for field, v := range reflect.ValueOf(*NewConfig()).Fields() {
		if v.IsZero() {
			t.Errorf("%s is zero", field.Name)
		}
	}
}
