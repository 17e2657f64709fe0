package probe

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/worker"
)

// schedule says when to try.
//
// A new container is also tried a few times at once, so that one that is up in milliseconds need
// not wait out a period. Only a success counts from those: it still has every try that its spec gives it.
type schedule struct {
	early  []time.Time
	at     time.Time
	period time.Duration
	// epoch, unless it is zero, is the start of the grid for which the tries after the first wait. Probes then share
	// the agent's wake-ups, which cost more than a try over the network does.
	epoch time.Time
}

func newSchedule(verb worker.Verb, args worker.ProbeArgs, spec *v1.Probe, now time.Time) *schedule {
	s := &schedule{period: time.Duration(max(spec.PeriodSeconds, 1)) * time.Second}
	delay := time.Duration(spec.InitialDelaySeconds) * time.Second
	// The clock may have been set back since the container started.
	started := args.StartedAt
	if started.After(now) {
		started = now
	}
	switch {
	case !args.Since.IsZero():
		s.at = args.Since.Add(s.period)
	case delay > 0:
		s.at = started.Add(delay)
	case verb == worker.ProbeLiveness:
		s.at = started.Add(s.period)
	case args.Was == worker.ProbeSuccess:
		s.at = now
	default:
		const firstCounted, ms = time.Second, time.Millisecond
		s.at = now.Add(firstCounted)
		if verb == worker.ProbeStartup {
			s.at = now.Add(s.period)
		}
		offsets := []time.Duration{0, 25 * ms, 75 * ms, 200 * ms, 500 * ms, firstCounted}
		if spec.Exec != nil {
			// Each of these costs a process.
			offsets = []time.Duration{0, firstCounted}
		}
		for _, offset := range offsets {
			if at := now.Add(offset); at.Before(s.at) && spec.SuccessThreshold <= 1 {
				s.early = append(s.early, at)
			}
		}
	}
	return s
}

// gridFor is at most a tenth of a period, and divides it.
func gridFor(period time.Duration) time.Duration {
	if period >= 10*time.Second {
		return time.Second
	}
	return 100 * time.Millisecond
}

// next returns the time of the next try, and whether its failure counts.
// Tries that a slow one has overrun are left out.
func (s *schedule) next(now time.Time) (at time.Time, counts bool) {
	if len(s.early) > 0 && now.Before(s.at) {
		at, s.early = s.early[0], s.early[1:]
		return at, false
	}
	if s.at.Before(now) {
		s.at = now.Add(s.period)
		return now, true
	}
	at, s.at = s.at, s.at.Add(s.period)
	grid := gridFor(s.period)
	if past := s.at.Sub(s.epoch) % grid; past > 0 && !s.epoch.IsZero() {
		s.at = s.at.Add(grid - past)
	}
	return at, true
}

// thresholdCounter turns tries into a result.
type thresholdCounter struct {
	spec *v1.Probe
	was  worker.ProbeResult
	last outcome
	run  int32 // tries in a row that had the last outcome
}

func (t *thresholdCounter) add(got outcome) worker.ProbeResult {
	if got == errored {
		return t.was
	}
	if got != t.last {
		t.last, t.run = got, 0
	}
	t.run++
	switch {
	case got == passed && t.run >= t.spec.SuccessThreshold:
		return worker.ProbeSuccess
	case got == failed && t.run >= t.spec.FailureThreshold:
		return worker.ProbeFailure
	}
	return t.was
}
