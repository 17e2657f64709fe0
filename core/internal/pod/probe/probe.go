// Package probe asks containers how they are, and runs their lifecycle hooks.
package probe

import (
	"context"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/cluster/events"
	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/podspec/envvars"
	"github.com/kernlet/kernlet/core/worker"
)

// Prober runs probes and hooks.
type Prober struct {
	Runtime runtimeapi.RuntimeServiceClient
	Events  events.Recorder
	Metrics *Metrics
	// Level is the node's version of Kubernetes, such as 1.35, for user agents.
	Level func() string
	// Epoch is when the agent started. Network probes line up from it, and not by the clock, which all nodes share.
	Epoch time.Time
}

// Target is a running container.
type Target struct {
	Pod       *v1.Pod
	Container podspec.Container
	ID        string
	// IP is the pod's address.
	IP string
	// Variables are those that an exec probe's command may refer to.
	Variables envvars.Variables
}

// Lookups are asked before each try. A pod on the node's network may get its address late, or a new one.
type Lookups struct {
	IP        func() string
	Variables func() (envvars.Variables, error)
}

// reply is the outcome of one try.
type reply struct {
	outcome outcome
	output  string
	// warning goes with a success that was not quite one.
	warning bool
}

type outcome string

// The values are those of the result label in the metrics.
const (
	passed outcome = "successful"
	failed outcome = "failed"
	// errored says nothing of the container, as when the runtime is away.
	errored outcome = "unknown"
)

func specOf(verb worker.Verb, c podspec.Container) (kind string, _ *v1.Probe) {
	switch verb {
	case worker.ProbeStartup:
		return "Startup", c.StartupProbe
	case worker.ProbeLiveness:
		return "Liveness", c.LivenessProbe
	default:
		return "Readiness", c.ReadinessProbe
	}
}

// Await probes until the result differs from the one in the action, and returns the new one.
// failing is given the output of each failed try.
func (p Prober) Await(
	ctx context.Context, action worker.Action, lookups Lookups, failing func(output string),
) (worker.ProbeResult, error) {
	args, _ := action.Args.(worker.ProbeArgs)
	kind, spec := specOf(action.Verb, action.Container)
	target := Target{Pod: action.Pod, Container: action.Container, ID: action.Target}
	about := events.Pod(action.Pod, action.Container.FieldPath())
	tries, count := newSchedule(action.Verb, args, spec, time.Now()), thresholdCounter{spec: spec, was: args.Was}
	if spec.Exec == nil {
		tries.epoch = p.Epoch
	}
	for {
		at, counts := tries.next(time.Now())
		if !notify.Sleep(ctx, time.Until(at)) {
			return args.Was, ctx.Err()
		}
		err := lookups.fill(&target, spec)
		began, got := time.Now(), reply{outcome: errored}
		if err != nil {
			got.output = err.Error()
		} else {
			got = p.try(ctx, target, spec)
		}
		if ctx.Err() != nil || !counts && got.outcome != passed {
			continue
		}
		p.Metrics.observe(target, kind, got.outcome, time.Since(began))
		output := strings.ToValidUTF8(got.output, "\uFFFD")
		warn := func(reason, what string) { p.Events.Record(about, v1.EventTypeWarning, reason, kind+what+output) }
		switch {
		case got.outcome == errored:
			warn("Unhealthy", " probe errored and resulted in unknown state: ")
			failing(output)
		case got.outcome == failed:
			warn("Unhealthy", " probe failed: ")
			failing(output)
		case got.warning:
			warn("ProbeWarning", " probe warning: ")
		}
		if result := count.add(got.outcome); result != args.Was {
			return result, nil
		}
	}
}

func (l Lookups) fill(target *Target, spec *v1.Probe) (err error) {
	if spec.Exec == nil {
		target.IP = l.IP()
	} else if slices.ContainsFunc(spec.Exec.Command, func(word string) bool { return strings.Contains(word, "$(") }) {
		target.Variables, err = l.Variables()
	}
	return err
}

// try discounts a failure that comes well after its time was up: the agent stood still, and may have missed the answer.
func (p Prober) try(ctx context.Context, target Target, spec *v1.Probe) reply {
	const lateness = 500 * time.Millisecond
	timeout := time.Duration(max(spec.TimeoutSeconds, 1)) * time.Second
	due := time.Now().Add(timeout + lateness)
	if spec.Exec != nil {
		due = due.Add(runtimeSlack)
	}
	got := p.ask(ctx, target, spec, timeout)
	if got.outcome == failed && time.Now().After(due) {
		return reply{outcome: errored, output: "the agent stood still during the probe"}
	}
	return got
}

func (p Prober) ask(ctx context.Context, target Target, spec *v1.Probe, timeout time.Duration) reply {
	if spec.Exec != nil {
		return p.exec(ctx, target, spec.Exec, timeout)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch {
	case spec.HTTPGet != nil:
		return p.httpProbe(ctx, target, spec.HTTPGet)
	case spec.TCPSocket != nil:
		return tcpProbe(ctx, target, spec.TCPSocket)
	case spec.GRPC != nil:
		return p.grpcProbe(ctx, target, spec.GRPC)
	}
	return reply{outcome: errored, output: "the probe is of a kind that kernlet does not know"}
}
