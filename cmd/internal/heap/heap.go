// Package heap gives memory back once a process has gone quiet.
//
// Go keeps what a burst of work has used, in case the next comes soon.
// A node mostly idles, and its pods can use that memory.
package heap

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// A process is quiet once it allocates less than quietBytes in quietTime.
// One with steady work never is, and pays nothing.
const (
	quietTime  = 5 * time.Second
	quietBytes = 256 << 10
	workBytes  = 2 << 20
	// idleRate is in bytes a second.
	idleRate = quietBytes / float64(quietTime/time.Second)
)

// TrimWhenQuiet runs until ctx ends. Between two collections it sets no timer.
func TrimWhenQuiet(ctx context.Context) {
	for awaitQuiet(ctx, allocated) {
		// What sync.Pool holds takes two collections to go.
		runtime.GC()
		debug.FreeOSMemory()
		awaitWork(ctx, allocated, awaitCollection)
	}
}

// awaitWork goes by the rate between two collections, since an idle process also collects now and then.
// It misses a burst too small to cause a collection, whose memory the next cycle uses again.
func awaitWork(ctx context.Context, allocated func() uint64, awaitCollection func(context.Context)) {
	for unreturned := uint64(0); ctx.Err() == nil; {
		before, began := allocated(), time.Now()
		awaitCollection(ctx)
		grown := allocated() - before
		if unreturned += grown; unreturned >= workBytes && float64(grown) >= idleRate*time.Since(began).Seconds() {
			return
		}
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func awaitQuiet(ctx context.Context, allocated func() uint64) bool {
	for {
		before := allocated()
		select {
		case <-ctx.Done():
			return false
		case <-time.After(quietTime):
		}
		if allocated()-before < quietBytes {
			return true
		}
	}
}

func awaitCollection(ctx context.Context) {
	collected := make(chan struct{})
	// A smaller object could share its block with one that lives on.
	runtime.AddCleanup(new([32]byte), func(collected chan struct{}) { close(collected) }, collected)
	select {
	case <-ctx.Done():
	case <-collected:
	}
}
