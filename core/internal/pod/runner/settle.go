package runner

import (
	"context"
	"time"

	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/worker"
)

const (
	// blindTime is how long a container whose processes cannot be seen must run. It adds to the pod's start.
	blindTime = 20 * time.Millisecond
	// One that stays busy may be reading its settings. It is given busyTime, and busyTicks of CPU on a loaded machine.
	busyTime, busyTicks = 250 * time.Millisecond, 3
	// longestWatch also covers the time for which a runtime may call a container running after its process has ended.
	longestWatch, watchPeriod = 2 * time.Second, 2 * time.Millisecond
	// A look reads two files for each thread, so one that is still busy after quickStart is looked at less often.
	quickStart, busyPeriod = 20 * time.Millisecond, 10 * time.Millisecond
)

// activity is one look at a container's processes.
type activity struct {
	ended, busy bool
	ticks       int // of CPU time, 10 ms each
}

// settle waits out a container's first moments. The runtime may need far longer than those to report an exit, so
// where it names the process, the kernel is asked instead. The report then calls the action off.
func (r *runner) settle(ctx context.Context, id string, args worker.SettleArgs) worker.Result {
	if args.PID == 0 {
		args.PID = r.Runtime.PID(ctx, id)
	}
	look := watchProcess(args.PID)
	if look == nil {
		args.Time = max(args.Time, blindTime)
	}
	// The clock may have been set back since the start.
	notify.Sleep(ctx, min(time.Until(args.StartedAt.Add(args.Time)), args.Time))
	alive := look != nil && awaitRest(ctx, look)
	return worker.Result{Alive: alive, Failure: failure("", ctx.Err())}
}

// awaitRest says whether the processes came to rest, or worked for long enough, without ending. Rest takes two looks,
// since one can miss work that passes from one thread to another.
func awaitRest(ctx context.Context, look func() activity) bool {
	began, first := time.Now(), look()
	period := func(last activity) time.Duration {
		if last.busy && time.Since(began) >= quickStart {
			return busyPeriod
		}
		return watchPeriod
	}
	for last := first; time.Since(began) < longestWatch && notify.Sleep(ctx, period(last)); {
		now := look()
		worked := time.Since(began) >= busyTime && now.ticks-first.ticks >= busyTicks
		if !now.ended && (worked || !now.busy && !last.busy) {
			return true
		}
		last = now
	}
	return false
}
