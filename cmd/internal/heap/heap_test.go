package heap

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestQuietComesAfterTheWork(t *testing.T) {
	for work, want := range map[time.Duration]time.Duration{
		0: quietTime, 12 * time.Second: 4 * quietTime, time.Hour: time.Minute,
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			began := time.Now()
			quiet := awaitQuiet(ctx, func() uint64 { return uint64(min(time.Since(began), work).Seconds()) << 20 })
			if took := time.Since(began); took != want || quiet != (work < time.Minute) {
				t.Errorf("after %v of work, quiet is %v at %v", work, quiet, took)
			}
		})
	}
}

func TestIdlingIsNoWorkHoweverLongItLasts(t *testing.T) {
	for _, c := range []struct {
		bytes       uint64
		every, want time.Duration
	}{
		{3 << 20, 2 * time.Minute, time.Hour},
		{3 << 20, time.Second, time.Second},
		{1 << 20, time.Second, 2 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour-time.Millisecond)
			defer cancel()
			began, total := time.Now(), uint64(0)
			awaitWork(ctx, func() uint64 { return total }, func(context.Context) {
				time.Sleep(c.every)
				total += c.bytes
			})
			if took := time.Since(began); took != c.want {
				t.Errorf("%d bytes every %v ended the wait after %v", c.bytes, c.every, took)
			}
		})
	}
}

func TestACollectionEndsTheWait(t *testing.T) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		awaitCollection(t.Context())
	}()
	for range 1000 {
		runtime.GC()
		select {
		case <-ended:
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
	t.Error("it still waits")
}
