package cri

import (
	"context"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Await waits for the runtime for as long as it takes: at boot it may well come second.
// failed hears of each try that fails.
func (c *Client) Await(ctx context.Context, endpoint string, log hclog.Logger, failed func(cause string)) error {
	const patience, pause = 5 * time.Second, 200 * time.Millisecond
	told := false
	return wait.PollUntilContextCancel(ctx, pause, true, func(ctx context.Context) (bool, error) {
		bounded, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		err := c.Greet(bounded)
		if err != nil && ctx.Err() == nil {
			failed("cannot reach the container runtime at " + endpoint + ": " + Message(err))
		}
		if err != nil && !told && ctx.Err() == nil {
			told = true
			log.Error("cannot reach the container runtime at "+endpoint+
				"; start it, or correct runtime.endpoint; waiting for it", "cause", Message(err))
		}
		return err == nil, nil
	})
}

// CgroupDriver returns the runtime's cgroup driver, since no container starts under another. Only a runtime that
// answers and names none gets the configured one: a call that fails is repeated.
func (c *Client) CgroupDriver(ctx context.Context, configured string, log hclog.Logger) (string, error) {
	var named *runtimeapi.LinuxRuntimeConfiguration
	told := false
	err := wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		reply, err := c.Runtime.RuntimeConfig(ctx, &runtimeapi.RuntimeConfigRequest{})
		answered := err == nil || status.Code(err) == codes.Unimplemented
		if named = reply.GetLinux(); !answered && !told && ctx.Err() == nil {
			told = true
			log.Error("cannot learn the container runtime's cgroup driver; retrying", "cause", Message(err))
		}
		return answered, nil
	})
	if err != nil || named != nil {
		return strings.ToLower(named.GetCgroupDriver().String()), err
	}
	log.Warn("the container runtime does not say which cgroup driver it uses, so node.cgroup_driver applies; "+
		"no pod starts if the runtime has the other one", "driver", configured)
	return configured, nil
}

// FirstList repeats List until it succeeds. Each failure is followed by a call to awaitRuntime.
func (w *Watcher) FirstList(ctx context.Context, awaitRuntime func(context.Context) error) error {
	return untilAnswered(ctx, w.List, awaitRuntime)
}

// FirstSurvey does the same for Survey.
func (c *Client) FirstSurvey(ctx context.Context, awaitRuntime func(context.Context) error) (pods []LivePod, _ error) {
	err := untilAnswered(ctx, func(ctx context.Context) (err error) {
		pods, err = c.Survey(ctx)
		return err
	}, awaitRuntime)
	return pods, err
}

func untilAnswered(ctx context.Context, ask, awaitRuntime func(context.Context) error) error {
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		if ask(ctx) == nil {
			return true, nil
		}
		return false, awaitRuntime(ctx)
	})
}
