package main

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// timerSlack is small beside the millisecond by which Go's own timers may be late.
const timerSlack = 250 * time.Microsecond

// relaxTimers lets the kernel end sleeps a little late, here and in every child process. While any goroutine runs,
// Go's monitor thread sleeps for 20 µs at a time, and those wake-ups would be a good part of the agent's CPU time.
// It does nothing in a build with cgo, whose threads Go cannot reach.
func relaxTimers() {
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(timerSlack.Nanoseconds()), 0)
}
