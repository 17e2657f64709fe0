package main

import (
	"log"
	"sync"
	"time"
)

// patience is how long any one step may take.
const patience = 5 * time.Minute

// jitter keeps samples from locking onto an agent's one-second timers.
func (t turn) jitter(sample int) {
	time.Sleep(time.Duration((t.round*t.samples+sample)*379%1000) * time.Millisecond)
}

func millis(f func()) float64 {
	start := time.Now()
	f()
	return float64(time.Since(start).Microseconds()) / 1000
}

func parallel(n int, f func(int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { f(i) })
	}
	group.Wait()
}

func poll(done func() bool) {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			log.Panic("timed out")
		}
	}
}

// check ends the run, since no figure means anything after a failure.
func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
