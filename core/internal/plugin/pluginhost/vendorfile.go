package pluginhost

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kernlet/kernlet/core/internal/sys/checkpoint"
	"github.com/kernlet/kernlet/core/internal/sys/notify"
)

// vendorFile is one name in plugins.d. It has a goroutine of its own, so that its plugins delay no others.
type vendorFile struct {
	*Watcher
	path, copyPath string

	due notify.Signal
	// forced has the file applied even if it is unchanged.
	forced atomic.Bool
	tried  chan struct{}

	// inForce has no blocks while no version of the file is.
	inForce fileVersion
	// failed is a version that was given the place of a working one, and failed. Trying it again would interrupt
	// that one again.
	failed  []byte
	failure error
}

type fileVersion struct {
	data   []byte
	blocks []Spec
}

func newVendorFile(w *Watcher, name string) *vendorFile {
	return &vendorFile{
		Watcher: w, path: filepath.Join(w.folder.Dir, name), copyPath: filepath.Join(w.inForceDir, name),
		tried: make(chan struct{}),
	}
}

// run retries whatever may pass by itself: a program that is yet to come, or pods that hold on to a plugin.
func (f *vendorFile) run(ctx context.Context) {
	tried := sync.OnceFunc(func() { close(f.tried) })
	initial := notify.Backoff(time.Second, 30*time.Second)
	for backoff := initial; ; {
		pause := notify.Forever
		if settled := f.update(ctx); settled {
			backoff = initial
		} else {
			pause = backoff.Step()
		}
		tried()
		if !f.due.Wait(ctx, pause) {
			return
		}
	}
}

func (f *vendorFile) update(ctx context.Context) (settled bool) {
	_, err := os.Lstat(f.path)
	gone := errors.Is(err, fs.ErrNotExist)
	data, err := readTrusted(f.path)
	if f.recall(ctx, data, gone) {
		return false // the change comes next, once the plugins have learnt what they hold
	}
	if err == nil {
		err = f.follow(ctx, data)
	}
	var consequence string
	switch {
	case gone:
		consequence, err = "the file is gone, but its plugins still run", f.remove(ctx)
	case err == nil:
		consequence, err = "the file is in force, but its copy is out of date", f.saveCopy()
	case f.inForce.blocks != nil:
		consequence = "the changed file is refused, and its plugins run as before"
	default:
		consequence = "the file is refused"
	}
	if ctx.Err() == nil {
		f.host.refuse(f.path, consequence, err)
	}
	return err == nil || errors.Is(err, f.failure)
}

// follow applies the file, unless the outcome is known.
func (f *vendorFile) follow(ctx context.Context, data []byte) error {
	switch {
	case f.forced.Swap(false):
	case f.inForce.blocks != nil && bytes.Equal(data, f.inForce.data):
		return nil
	case f.failure != nil && bytes.Equal(data, f.failed):
		return f.failure
	}
	return f.apply(ctx, data)
}

// apply goes back to the version in force unless the new plugins start, and stay up.
func (f *vendorFile) apply(ctx context.Context, data []byte) error {
	blocks, err := f.folder.parse(f.path, data)
	if err != nil {
		return err
	}
	defaults := slices.DeleteFunc(slices.Clone(f.host.all()), func(i *Instance) bool { return i.status().File != "" })
	outcomes, err := f.host.setFile(ctx, f.path, blocks, true)
	if err != nil {
		return err
	}
	replaces := f.inForce.blocks != nil
	displaces := slices.ContainsFunc(defaults, func(i *Instance) bool {
		return i.status().State == Stopped || i.status().File == f.path
	})
	if err = awaitStarts(ctx, outcomes); !replaces && f.hasCopy(data) {
		// An earlier agent has accepted it. It stays, so that pods wait for its plugins and are not rejected.
		err = nil
	} else if err == nil && len(outcomes) > 0 {
		err = f.observe(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil:
		if !bytes.Equal(data, f.inForce.data) {
			f.host.launcher.log.Info("a file of plugins.d is in force", "file", printable(f.path, maxMessage))
		}
		f.inForce, f.failure = fileVersion{data, blocks}, nil
		return nil
	}
	if _, undoErr := f.host.setFile(ctx, f.path, f.inForce.blocks, false); undoErr != nil {
		f.inForce = fileVersion{}
		_, removeErr := f.host.setFile(ctx, f.path, nil, false)
		return errors.Join(err, fmt.Errorf("going back to the previous plugins failed too: %w", undoErr), removeErr)
	}
	if replaces || displaces {
		f.failed, f.failure = data, err
	}
	return err
}

// observe fails if one of the file's plugins ends twice in its first moments, or does not work after them. Ending once
// may be bad luck.
func (f *vendorFile) observe(ctx context.Context) error {
	before := map[*Instance]int{}
	for _, instance := range f.host.all() {
		before[instance] = instance.status().Restarts
	}
	f.sitOutProbation(ctx)
	for instance, restarts := range before {
		status, spec := instance.status(), instance.currentPlan().spec
		if status.File != f.path || spec.Attach != "" {
			continue
		}
		if status.Restarts > restarts+1 {
			return spec.errorf("it keeps failing: %s", status.Error)
		}
		if err := instance.works(ctx); err != nil {
			return spec.errorf("%w", err)
		}
	}
	return nil
}

func (i *Instance) works(ctx context.Context) error {
	i.mu.Lock()
	silence, p, state, changed := i.warnings[stoppedReporting], i.current, i.state, i.changed.Next()
	i.mu.Unlock()
	if silence != "" {
		return errors.New(silence)
	}
	// A plugin that is still being told what it holds must not pass unchecked.
	if state == Starting {
		select {
		case <-changed:
			if status := i.status(); status.State == Restarting {
				return errors.New(status.Error)
			}
			return i.works(ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if p != nil {
		if err := p.checkHealth(ctx); err != nil {
			return fmt.Errorf("it failed its health check: %s", Message(err))
		}
	}
	return nil
}

// recall puts the copy in force if nothing is and the file differs, as after a restart of the agent.
// The plugins of a deleted file come back only if they are of a kind that holds something for pods.
func (f *vendorFile) recall(ctx context.Context, current []byte, gone bool) (recalled bool) {
	if f.inForce.blocks != nil {
		return false
	}
	data, err := os.ReadFile(f.copyPath)
	if err != nil || bytes.Equal(data, current) {
		return false
	}
	blocks, _ := f.folder.parse(f.path, data) // apply says what is wrong with it
	if gone && !slices.ContainsFunc(blocks, func(s Spec) bool { return f.host.hooks[s.Kind].Removing != nil }) {
		return false
	}
	if err = f.apply(ctx, data); err != nil {
		f.host.launcher.log.Debug("the previous version of a file in plugins.d no longer works", "error", oneLine(err))
	}
	return err == nil
}

func (f *vendorFile) remove(ctx context.Context) error {
	if f.inForce.blocks != nil {
		if _, err := f.host.setFile(ctx, f.path, nil, true); err != nil {
			return err
		}
		f.host.launcher.log.Info("a file of plugins.d is gone, with its plugins", "file", printable(f.path, maxMessage))
	}
	f.inForce, f.failure = fileVersion{}, nil
	return checkpoint.Disk(nil).Remove(f.copyPath)
}

func (f *vendorFile) hasCopy(data []byte) bool {
	kept, err := os.ReadFile(f.copyPath)
	return err == nil && bytes.Equal(kept, data)
}

func (f *vendorFile) saveCopy() error {
	if f.hasCopy(f.inForce.data) {
		return nil
	}
	return checkpoint.WriteFile(f.copyPath, f.inForce.data)
}
