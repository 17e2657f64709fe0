package simulation

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"
)

var replays = flag.Uint64("replays", 40, "how many schedules to run twice, from seed 1")

func traceOf(t *testing.T, seed uint64) (lines []string) {
	simulate(t, seed, func(format string, args ...any) {
		lines = append(lines, time.Now().Format("04:05.000000000 ")+fmt.Sprintf(format, args...))
	})
	return append(lines, "the end")
}

// A few may differ, since goroutines of the core that wake each other still race within an instant.
func TestSeedsReplay(t *testing.T) {
	collectLate(t)
	same := uint64(0)
	for seed := uint64(1); seed <= *replays; seed++ {
		first, second := traceOf(t, seed), traceOf(t, seed)
		if slices.Equal(first, second) {
			same++
			continue
		}
		at := 0
		for first[at] == second[at] {
			at++
		}
		t.Logf("seed %d parts ways after %s:\n%s\n%s", seed, first[max(at-1, 0)], first[at], second[at])
	}
	t.Logf("%d of %d seeds gave the same trace twice", same, *replays)
	if same < *replays*9/10 {
		t.Error("something that the seed does not decide has got into the schedules")
	}
}
