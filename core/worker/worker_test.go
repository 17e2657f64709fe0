package worker

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
)

// awayRuntime fails its first reading, and notes when it is read.
type awayRuntime struct {
	Runner
	began time.Time
	reads []time.Duration
}

func (r *awayRuntime) Observe(context.Context, Observed, Launched) (Observed, error) {
	if r.reads = append(r.reads, time.Since(r.began)); len(r.reads) == 1 {
		return Observed{}, errors.New("away")
	}
	return Observed{}, nil
}

func TestOnlyANewWakeCutsTheReadBackOffShort(t *testing.T) {
	for name, c := range map[string]struct{ wakeAt, want time.Duration }{
		"before the reading": {0, firstRetry},
		"after the reading":  {time.Millisecond, time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				runtime := &awayRuntime{began: time.Now()}
				w := &worker{
					runner: runtime, wake: make(chan struct{}, 1), unread: unread{stale: true},
					run: NewRun(&v1.Pod{}, Settings{}, time.Now()),
				}
				time.AfterFunc(c.wakeAt, w.rouse)
				synctest.Wait()
				w.observe(t.Context())
				if want := []time.Duration{0, c.want}; !slices.Equal(runtime.reads, want) {
					t.Errorf("read at %v, want %v", runtime.reads, want)
				}
			})
		})
	}
}

// steadyRuntime always shows the same, and counts its readings.
type steadyRuntime struct {
	Runner
	shows Observed
	reads int
}

func (r *steadyRuntime) Observe(context.Context, Observed, Launched) (Observed, error) {
	r.reads++
	return r.shows, nil
}

func TestOnlyAStartThatNoReadingHasShownBringsOne(t *testing.T) {
	shown := Observed{
		Sandboxes: []Sandbox{{ID: "ready", Ready: true}, {ID: "unready"}},
		Containers: []Container{
			{ID: "created", State: Created}, {ID: "begun", State: StartBegun}, {ID: "unknown", State: Unknown},
			{ID: "running", State: Running}, {ID: "exited", State: Exited},
			Container{ID: "given up", State: StartBegun}.lost(),
		},
	}
	for id, want := range map[string]int{
		"ready": 0, "running": 0, "exited": 0, "unready": 1, "created": 1, "begun": 1, "unknown": 1, "absent": 1,
		"given up": 1,
	} {
		for _, duringReading := range []bool{false, true} {
			runtime := &steadyRuntime{shows: shown}
			w := &worker{runner: runtime, wake: make(chan struct{}, 1), run: NewRun(&v1.Pod{}, Settings{}, time.Now())}
			if duringReading {
				w.hintStarted(id, Start)
			}
			w.observed(shown, nil)
			if !duringReading {
				w.hintStarted(id, Start)
			}
			w.observe(t.Context())
			if w.observe(t.Context()); runtime.reads != want {
				t.Errorf("%s, told during a reading %t: got %d readings, want %d", id, duringReading, runtime.reads, want)
			}
		}
	}
}
