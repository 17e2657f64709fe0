// Package pluginhost runs the node's plugins, each in a process of its own, and keeps them running.
//
// The package of each kind registers [Hooks] and calls its plugins through an [Instance], which outlasts
// their crashes and reloads. This package knows nothing of any kind's protocol.
package pluginhost

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	pluginv1 "github.com/kernlet/kernlet/proto/kernlet/plugin/v1"
)

// cdiDir is the folder for generated specs that containerd and CRI-O both read by default.
const cdiDir = "/var/run/cdi"

// mainFile is the File of the main config's blocks.
const mainFile = ""

// Options configures a Host.
type Options struct {
	// Every plugin is told these three.
	NodeName, RootDir string
	Standalone        bool

	Log hclog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
	// Bundle is the binary with the bundled plugins. By default it is looked for beside the agent's.
	Bundle string
	// NoDefaults runs only the plugins that have a block.
	NoDefaults bool
}

func (o Options) defaults() []Spec {
	if o.NoDefaults {
		return nil
	}
	return defaultPlugins()
}

// Hooks tell the package of a kind about its plugins. Each may be nil.
type Hooks struct {
	// Started replays state to a new process, through conn: calls through the Instance wait until it returns.
	// ctx ends with the process. An error gets the process replaced.
	Started func(ctx context.Context, instance *Instance, conn grpc.ClientConnInterface) error
	// Removing can refuse a reload that removes a plugin, or that replaces it with one that provides less.
	Removing func(*Instance) error
	// Changed is called when the kind's instances, or what they provide, have changed.
	Changed func()
}

// Host runs the plugins.
type Host struct {
	options  Options
	launcher *launcher
	metrics  *metrics
	hooks    map[string]Hooks
	events   EventSink

	// applying serialises Start, Reload and Stop, and guards blocks and stopped.
	applying sync.Mutex
	// blocks are those in force, by their File.
	blocks  map[string][]Spec
	stopped bool

	mu        sync.Mutex
	instances []*Instance
	// refusals says why files of plugins.d are not in force.
	refusals map[string]string
}

// New returns a host that runs nothing yet.
func New(options Options) *Host {
	h := &Host{
		options: options, launcher: newLauncher(options), hooks: map[string]Hooks{},
		blocks: map[string][]Spec{}, refusals: map[string]string{},
	}
	h.metrics = newMetrics(options.Metrics, h.all)
	return h
}

func newLauncher(options Options) *launcher {
	node := &pluginv1.Node{
		Name: options.NodeName, RootDir: options.RootDir, Standalone: options.Standalone, CdiDir: cdiDir,
	}
	if options.Log == nil {
		options.Log = hclog.NewNullLogger()
	}
	return &launcher{bundle: options.Bundle, node: node, log: options.Log}
}

// Handle sets a kind's hooks. It is called before Start.
func (h *Host) Handle(kind string, hooks Hooks) { h.hooks[kind] = hooks }

// Start validates the plugins and, if all are good, runs them until Stop. It does not wait for them to start.
func (h *Host) Start(ctx context.Context, blocks []Spec) error {
	h.applying.Lock()
	defer h.applying.Unlock()
	if err := h.prepareSocketDir(); err != nil {
		return fmt.Errorf("preparing the folder for plugin sockets: %w", err)
	}
	h.launcher.answersDir = filepath.Join(h.options.RootDir, "kernlet", "plugin-answers")
	_, err := h.apply(ctx, mainFile, blocks, nil, true)
	return err
}

// prepareSocketDir clears what a killed agent left. Where the root folder's path is too long for a socket,
// the system's temporary folder serves instead.
func (h *Host) prepareSocketDir() error {
	const maxSocketPath, addedByGoPlugin = 107, len("/plugin-dir0123456789/plugin0123456789")
	dir := filepath.Join(h.options.RootDir, "plugin-sockets")
	if len(dir)+addedByGoPlugin > maxSocketPath {
		return nil
	}
	h.launcher.socketDir = dir
	_ = os.RemoveAll(dir) // leftovers only take up room
	return os.MkdirAll(dir, 0o700)
}

// Reload makes the running plugins match the blocks, leaving alone those whose block and binary are unchanged.
// If it fails before ctx ends, the previous config is still in force.
func (h *Host) Reload(ctx context.Context, blocks []Spec) error {
	h.applying.Lock()
	defer h.applying.Unlock()
	previous := h.blocks[mainFile]
	outcomes, err := h.apply(ctx, mainFile, blocks, nil, true)
	if err != nil {
		return err
	}
	if err = awaitStarts(ctx, outcomes); err == nil || ctx.Err() != nil {
		return err
	}
	if _, undoErr := h.apply(ctx, mainFile, previous, nil, false); undoErr != nil {
		return errors.Join(err, fmt.Errorf("going back to the previous plugins failed too: %w", undoErr))
	}
	return err
}

// setFile is apply for a file of plugins.d. It validates the file's plugins first, so that one which hangs
// holds up no other file.
func (h *Host) setFile(ctx context.Context, file string, blocks []Spec, allowVeto bool) ([]<-chan error, error) {
	specs, resolveErr := resolve(blocks, nil)
	ready, err := h.launcher.planAll(ctx, specs, h.runningPlan)
	if err = errors.Join(resolveErr, err); err != nil {
		discard(ready)
		return nil, err
	}
	h.applying.Lock()
	defer h.applying.Unlock()
	return h.apply(ctx, file, blocks, ready, allowVeto)
}

// apply replaces the blocks of one file, and changes nothing unless all of them are valid. ready has plans that are
// made already. Each channel reports the first start of a new process.
func (h *Host) apply(
	ctx context.Context, file string, blocks []Spec, ready []*plan, allowVeto bool,
) ([]<-chan error, error) {
	if h.stopped {
		discard(ready)
		return nil, errors.New("the plugin host has stopped")
	}
	// A conflict is blamed on the later block, so the file that changes comes last, unless it is the main one.
	all := h.blocks[mainFile]
	if file == mainFile {
		all = blocks
	}
	for _, other := range slices.Sorted(maps.Keys(h.blocks)) {
		if other != mainFile && other != file {
			all = slices.Concat(all, h.blocks[other])
		}
	}
	if file != mainFile {
		all = slices.Concat(all, blocks)
	}
	specs, resolveErr := resolve(all, h.options.defaults())
	plans, err := h.planChange(ctx, file, specs, ready)
	if err = errors.Join(resolveErr, err); err == nil && allowVeto {
		err = h.vetoes(plans)
	}
	if err != nil {
		discard(plans)
		return nil, err
	}
	if h.blocks[file] = blocks; len(blocks) == 0 {
		delete(h.blocks, file)
	}
	for _, warning := range Warnings(h.options, blocks) {
		h.launcher.log.Warn(warning.Error())
	}
	return h.switchTo(plans), nil
}

// planChange does not look at the running plugins of other files, whose binaries may be in the middle of a change.
func (h *Host) planChange(ctx context.Context, file string, specs []Spec, ready []*plan) ([]*plan, error) {
	var plans []*plan
	var unplanned []Spec
	for _, spec := range specs {
		at := slices.IndexFunc(ready, func(p *plan) bool { return p.spec.equivalent(spec) })
		switch old := h.runningPlan(spec); {
		case at >= 0:
			plans, ready = append(plans, ready[at]), slices.Delete(ready, at, at+1)
		case spec.File != file && old != nil && old.spec.equivalent(spec):
			plans = append(plans, old.continued(spec))
		default:
			unplanned = append(unplanned, spec)
		}
	}
	discard(ready)
	planned, err := h.launcher.planAll(ctx, unplanned, h.runningPlan)
	plans = append(plans, planned...)
	slices.SortFunc(plans, func(a, b *plan) int { return compareSpecs(a.spec, b.spec) })
	return plans, errors.Join(err, overlaps(plans))
}

func (h *Host) runningPlan(spec Spec) *plan {
	if instance := h.find(spec); instance != nil {
		return instance.currentPlan()
	}
	return nil
}

// awaitStarts returns why the new processes failed to start, or that ctx has ended.
func awaitStarts(ctx context.Context, outcomes []<-chan error) (failures error) {
	for _, outcome := range outcomes {
		select {
		case err := <-outcome:
			failures = errors.Join(failures, err)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return failures
}

func (h *Host) vetoes(plans []*plan) error {
	var refusals []error
	for _, instance := range h.all() {
		old := instance.currentPlan()
		covered := slices.ContainsFunc(plans, func(p *plan) bool {
			lost := slices.ContainsFunc(old.provides, func(name string) bool { return !slices.Contains(p.provides, name) })
			return p.spec.same(old.spec) && p.spec.implementation() == old.spec.implementation() && !lost
		})
		if removing := h.hooks[instance.kind].Removing; removing != nil && !covered {
			if err := removing(instance); err != nil {
				refusals = append(refusals, fmt.Errorf("%s cannot be removed: %w", instance, err))
			}
		}
	}
	return errors.Join(refusals...)
}

// switchTo stops what is going or changing before it starts anything, since a successor needs its locks and sockets.
func (h *Host) switchTo(plans []*plan) []<-chan error {
	previous := h.all()
	next := make([]*Instance, len(plans))
	changed := map[string]bool{}
	var stopping sync.WaitGroup
	for n, p := range plans {
		if next[n] = h.find(p.spec); next[n] == nil {
			next[n] = newInstance(h, p)
		} else if !p.running {
			stopping.Go(next[n].halt)
		}
	}
	h.mu.Lock()
	h.instances = next
	h.mu.Unlock()
	for _, instance := range previous {
		if !slices.Contains(next, instance) {
			changed[instance.kind] = true
			stopping.Go(instance.remove)
		}
	}
	stopping.Wait()

	var outcomes []<-chan error
	for n, p := range plans {
		if !p.running {
			changed[p.spec.Kind] = true
			outcomes = append(outcomes, next[n].run(p))
		}
	}
	for kind := range changed {
		if notify := h.hooks[kind].Changed; notify != nil {
			notify()
		}
	}
	return outcomes
}

// Stop lets calls in flight finish, briefly, and ends every plugin process.
func (h *Host) Stop() {
	h.applying.Lock()
	defer h.applying.Unlock()
	h.stopped = true
	var stopping sync.WaitGroup
	for _, instance := range h.all() {
		stopping.Go(instance.remove)
	}
	stopping.Wait()
}

// Instances returns the plugins of a kind, sorted by name.
func (h *Host) Instances(kind string) []*Instance {
	return slices.DeleteFunc(slices.Clone(h.all()), func(i *Instance) bool { return i.kind != kind })
}

// Only returns the plugin of a kind that has just one.
func (h *Host) Only(kind string) (*Instance, error) {
	instances := h.Instances(kind)
	if len(instances) == 0 {
		return nil, fmt.Errorf("no %s plugin is running", kind)
	}
	return instances[0], nil
}

// Statuses describes every plugin, and then each refused file of plugins.d that has no plugin running.
func (h *Host) Statuses() []Status {
	statuses := []Status{}
	for _, instance := range h.all() {
		statuses = append(statuses, instance.status())
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, file := range slices.Sorted(maps.Keys(h.refusals)) {
		shown := false
		for n, status := range statuses {
			if status.File == file {
				statuses[n].Warning, shown = strings.TrimSuffix(h.refusals[file]+"; "+status.Warning, "; "), true
			}
		}
		if !shown {
			statuses = append(statuses, Status{Name: filepath.Base(file), File: file, State: Refused, Error: h.refusals[file]})
		}
	}
	return statuses
}

// all returns a slice that is never changed afterwards.
func (h *Host) all() []*Instance {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.instances
}

func (h *Host) find(spec Spec) *Instance {
	for _, instance := range h.all() {
		if instance.kind == spec.Kind && instance.name == spec.Name {
			return instance
		}
	}
	return nil
}
