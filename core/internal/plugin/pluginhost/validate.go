package pluginhost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	pluginv1 "github.com/kernlet/kernlet/proto/kernlet/plugin/v1"
)

// Validate launches each plugin only to check its config, and returns every problem with its file and line.
// It changes nothing under the root folder, so it can run beside an agent. provided has what they serve, by kind.
func Validate(ctx context.Context, options Options, blocks []Spec) (provided map[string][]string, _ error) {
	l := newLauncher(options)
	specs, resolveErr := resolve(blocks, options.defaults())
	plans, err := l.planAll(ctx, specs, func(Spec) *plan { return nil })
	discard(plans)
	provided = map[string][]string{}
	for _, p := range plans {
		provided[p.spec.Kind] = append(provided[p.spec.Kind], p.provides...)
	}
	return provided, errors.Join(resolveErr, err, overlaps(plans))
}

// plan is a plugin whose config has been validated.
type plan struct {
	spec     Spec
	binary   fs.FileInfo
	version  string
	provides []string
	dormancy *pluginv1.Dormancy

	// question is set if the answer is to go on record.
	question string

	// process did the validating, until somebody takes or discards it. A plan from the record has none.
	process *process
	// running marks a plan that an instance is carrying out already.
	running bool
}

// continued is the plan of an instance that goes on as it is.
func (p *plan) continued(spec Spec) *plan {
	return &plan{spec: spec, binary: p.binary, provides: p.provides, running: true}
}

func discard(plans []*plan) {
	var stopping sync.WaitGroup
	for _, p := range plans {
		if p.process != nil {
			stopping.Go(p.process.stop)
			p.process = nil
		}
	}
	stopping.Wait()
}

// planAll validates the specs side by side, except those that are running unchanged.
// Beside an error it returns the good plans, for the caller to discard.
func (l *launcher) planAll(ctx context.Context, specs []Spec, running func(Spec) *plan) ([]*plan, error) {
	plans := make([]*plan, len(specs))
	problems := make([]error, len(specs))
	var bundleErr error
	var validating sync.WaitGroup
	for n, spec := range specs {
		binary, err := l.stat(spec)
		old := running(spec)
		switch {
		case err != nil && spec.Attach != "":
			problems[n] = spec.errorf("nothing waits at its attach setting: %w; start the plugin first", err)
		case err != nil && spec.Path == "":
			bundleErr = fmt.Errorf("the bundled plugins are missing: %w; install %s beside the agent", err, bundleName)
		case err != nil:
			problems[n] = spec.errorf("its binary is missing: %w; check its path setting", err)
		case old != nil && old.spec.equivalent(spec) && sameBinary(old.binary, binary):
			plans[n] = old.continued(spec)
		default:
			validating.Go(func() { plans[n], problems[n] = l.planOrRecall(ctx, spec, binary) })
		}
	}
	validating.Wait()
	plans = slices.DeleteFunc(plans, func(p *plan) bool { return p == nil })
	return plans, errors.Join(bundleErr, errors.Join(problems...))
}

func (l *launcher) stat(spec Spec) (fs.FileInfo, error) {
	path, err := l.binary(spec)
	if err != nil {
		return nil, err
	}
	return os.Stat(path)
}

func sameBinary(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// plan launches a plugin and has it check its config.
func (l *launcher) plan(ctx context.Context, spec Spec, binary fs.FileInfo) (*plan, error) {
	process, err := l.launch(ctx, spec)
	if err != nil {
		return nil, spec.errorf("%w", err)
	}
	p := &plan{spec: spec, binary: binary, process: process}
	if err := p.validate(ctx, l.node); err != nil {
		process.kill()
		return nil, err
	}
	return p, nil
}

func (p *plan) validate(ctx context.Context, node *pluginv1.Node) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	base := pluginv1.NewPluginServiceClient(p.process.conn)
	described, err := base.Describe(ctx, &pluginv1.DescribeRequest{})
	if err != nil {
		return p.spec.errorf("it did not describe itself: %s", Message(err))
	}
	if described.GetKind() != p.spec.Kind {
		return p.spec.errorf("%s is a plugin of kind %q", p.process.child.Name(), printable(described.GetKind(), maxMessage))
	}
	config, notJSON := p.spec.config()
	if notJSON != nil && described.GetReadsJson() {
		return p.spec.problem(notJSON)
	}
	reply, err := base.Validate(ctx, &pluginv1.ValidateRequest{Config: config, Node: node})
	if err != nil {
		return p.spec.errorf("it did not validate its config: %s", Message(err))
	}
	var problems []error
	for _, problem := range reply.GetProblems() {
		problems = append(problems, p.spec.problem(problem))
	}
	p.version = printable(described.GetVersion(), maxMessage)
	p.provides, p.dormancy = reply.GetProvides(), reply.GetDormancy()
	if p.spec.Attach != "" {
		p.dormancy = nil // it has its process anyway
	}
	return errors.Join(problems...)
}

func (s Spec) problem(problem *pluginv1.Problem) error {
	line := max(int(problem.GetPosition().GetLine()), s.DefRange.Start.Line)
	return s.errorAt(line, errors.New(printable(problem.GetMessage(), maxMessage)))
}

// overlaps reports what two plugins of a kind both provide, at the one that is new, or else comes later.
func overlaps(plans []*plan) error {
	var problems []error
	for n, a := range plans {
		for _, b := range plans[n+1:] {
			shared := slices.DeleteFunc(slices.Clone(a.provides), func(name string) bool {
				return !slices.Contains(b.provides, name)
			})
			if a.spec.Kind != b.spec.Kind || len(shared) == 0 {
				continue
			}
			earlier, later := a.spec, b.spec
			order := cmp.Or(cmp.Compare(earlier.File, later.File), earlier.DefRange.Start.Line-later.DefRange.Start.Line)
			if b.running && !a.running || a.running == b.running && order > 0 {
				earlier, later = later, earlier
			}
			problems = append(problems, later.errorf("%s plugin %q serves %s too; give one of them enabled = false",
				earlier.Kind, earlier.Name, printable(strings.Join(shared, ", "), maxMessage)))
		}
	}
	return errors.Join(problems...)
}
