package rollout_test

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/azpool/azpool/rollout"
)

func TestStaircase(t *testing.T) {
	for _, tc := range []struct{ current, desired, step, want int }{
		{2, 4, 5, 4}, {10, 20, 5, 15}, {13, 20, 5, 18}, {18, 20, 5, 20}, {5, 4, 5, 4}, {20, 10, 5, 10},
		{4, 4, 5, 4}, {0, 20, 0, 20}, {0, 20, -1, 20}, {1, 20, math.MaxInt, 20},
	} {
		if got := rollout.Staircase(tc.current, tc.desired, tc.step); got != tc.want {
			t.Errorf("Staircase(%d, %d, %d) = %d, want %d", tc.current, tc.desired, tc.step, got, tc.want)
		}
	}
}

func TestStaircaseArrivesInTheFewestSteps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from := rapid.IntRange(0, 100).Draw(t, "from")
		rise, step := rapid.IntRange(0, 100).Draw(t, "rise"), rapid.IntRange(1, 20).Draw(t, "step")
		current := from
		for range (rise + step - 1) / step {
			next := rollout.Staircase(current, from+rise, step)
			if next <= current || next > current+step {
				t.Fatalf("went from %d to %d", current, next)
			}
			current = next
		}
		if current != from+rise {
			t.Fatalf("ended at %d", current)
		}
	})
}
