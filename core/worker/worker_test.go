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

func (r *awayRuntime) Observe(context.Context, Observed) (Observed, error) {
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
					runner: runtime, wake: make(chan struct{}, 1), stale: true,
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
