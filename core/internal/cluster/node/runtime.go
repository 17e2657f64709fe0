package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	// A frozen runtime sends nothing, so it has to be asked.
	runtimePeriod  = 10 * time.Second
	runtimeTimeout = 5 * time.Second
	// A node that is not ready makes all its pods unready, which a mere restart of the runtime must not.
	runtimeGracePeriod = 15 * time.Second
	unreadyPeriod      = time.Second
	maxImageNames      = 5
)

type runtimeState struct {
	// decided is false until the runtime has answered or used up runtimeGracePeriod.
	decided                 bool
	problem, networkProblem string
	version                 string
	handlers                []v1.NodeRuntimeHandler
	features                *v1.NodeFeatures
}

func unknownRuntime() runtimeState {
	const problem = "the container runtime has not answered yet"
	return runtimeState{networkProblem: problem, problem: problem}
}

// NetworkError says why a pod cannot get a network of its own now, or is nil.
func (m *Manager) NetworkError() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if problem := m.facts.runtime.networkProblem; problem != "" {
		return errors.New(problem)
	}
	return nil
}

func (m *Manager) watchRuntime(ctx context.Context) {
	state := unknownRuntime()
	var version, podCIDRs string // both are settled anew after an outage, which may be an upgrade
	var failingSince time.Time
	for {
		m.runtimeDue.Clear()
		began := time.Now()
		answer, err := m.askRuntime(ctx, version, &podCIDRs)
		if err == nil {
			state, version, failingSince = answer, answer.version, time.Time{}
		} else {
			version, podCIDRs, failingSince = "", "", cmp.Or(failingSince, began)
			if time.Since(failingSince) >= runtimeGracePeriod {
				state.decided, state.problem = true, "container runtime is down: "+err.Error()
			}
		}
		if ctx.Err() != nil {
			return
		}
		m.setRuntime(state)
		next := runtimePeriod
		if err != nil || state.problem != "" || state.networkProblem != "" {
			next = unreadyPeriod
		}
		if !m.runtimeDue.Wait(ctx, next) {
			return
		}
	}
}

func (m *Manager) setRuntime(state runtimeState) {
	var before runtimeState
	m.update(func(f *facts) bool {
		before, f.runtime = f.runtime, state
		return !reflect.DeepEqual(before, state)
	})
	was, is := cmp.Or(before.problem, before.networkProblem), cmp.Or(state.problem, state.networkProblem)
	switch {
	case state.decided && is != "" && (was == "" || !before.decided):
		m.options.Log.Warn("the node is not ready", "reason", is)
	case before.decided && is == "" && was != "":
		m.options.Log.Info("the node is ready")
	}
}

// askRuntime also hands the runtime the node's pod ranges, unless they equal sent.
func (m *Manager) askRuntime(ctx context.Context, version string, sent *string) (runtimeState, error) {
	ctx, cancel := context.WithTimeout(ctx, runtimeTimeout)
	defer cancel()
	if ranges := strings.Join(m.Node().Spec.PodCIDRs, ","); ranges != *sent {
		_, err := m.options.Runtime.UpdateRuntimeConfig(ctx, &runtimeapi.UpdateRuntimeConfigRequest{
			RuntimeConfig: &runtimeapi.RuntimeConfig{NetworkConfig: &runtimeapi.NetworkConfig{PodCidr: ranges}},
		})
		if err == nil {
			*sent = ranges
		} else if version != "" {
			m.record(v1.EventTypeWarning, "FailedUpdatePodCIDR", "The container runtime did not take the pod CIDR: "+err.Error())
		}
	}
	if version == "" {
		answer, err := m.options.Runtime.Version(ctx, &runtimeapi.VersionRequest{})
		if err != nil {
			return runtimeState{}, explain(ctx, err)
		}
		version = answer.GetRuntimeName() + "://" + strings.TrimPrefix(answer.GetRuntimeVersion(), "v")
	}
	answer, err := m.options.Runtime.Status(ctx, &runtimeapi.StatusRequest{})
	if err != nil {
		return runtimeState{}, explain(ctx, err)
	}
	return stateOf(answer, version), nil
}

// explain keeps a frozen runtime's message the same from one attempt to the next.
func explain(ctx context.Context, err error) error {
	if deadline, _ := ctx.Deadline(); time.Until(deadline) <= 0 {
		return fmt.Errorf("it does not answer within %s", runtimeTimeout)
	}
	return err
}

func stateOf(answer *runtimeapi.StatusResponse, version string) runtimeState {
	problem := func(kind, what string) string {
		for _, c := range answer.GetStatus().GetConditions() {
			if c.GetType() != kind {
				continue
			}
			if c.GetStatus() {
				return ""
			}
			return fmt.Sprintf("%s not ready: %s=false reason:%s message:%s", what, kind, c.GetReason(), c.GetMessage())
		}
		return fmt.Sprintf("%s not ready: it reports no %s condition", what, kind)
	}
	state := runtimeState{
		decided: true, version: version,
		problem:        problem(runtimeapi.RuntimeReady, "container runtime"),
		networkProblem: problem(runtimeapi.NetworkReady, "container runtime network"),
	}
	for _, handler := range answer.GetRuntimeHandlers() {
		state.handlers = append(state.handlers,
			v1.NodeRuntimeHandler{Name: handler.GetName(), Features: &v1.NodeRuntimeHandlerFeatures{
				RecursiveReadOnlyMounts: new(handler.GetFeatures().GetRecursiveReadOnlyMounts()),
				UserNamespaces:          new(handler.GetFeatures().GetUserNamespaces()),
			}})
	}
	slices.SortFunc(state.handlers, func(a, b v1.NodeRuntimeHandler) int { return strings.Compare(a.Name, b.Name) })
	if features := answer.GetFeatures(); features != nil {
		state.features = &v1.NodeFeatures{SupplementalGroupsPolicy: new(features.GetSupplementalGroupsPolicy())}
	}
	return state
}

// ImagesChanged has the status's list of images read again.
func (m *Manager) ImagesChanged() { m.imagesDue.Notify() }

func (m *Manager) watchImages(ctx context.Context) {
	m.repeat(ctx, "listing images", &m.imagesDue, func(ctx context.Context) (time.Duration, error) {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		answer, err := m.options.Images.ListImages(ctx, &runtimeapi.ListImagesRequest{})
		if err == nil {
			m.update(func(f *facts) bool { f.images = largest(answer.GetImages(), m.options.MaxImages); return true })
		}
		return m.options.ReportPeriod, err
	})
}

// largest lists the images that matter most to the scheduler's choice of a node.
func largest(images []*runtimeapi.Image, limit int) []v1.ContainerImage {
	slices.SortFunc(images, func(a, b *runtimeapi.Image) int {
		return cmp.Or(cmp.Compare(b.GetSize(), a.GetSize()), strings.Compare(a.GetId(), b.GetId()))
	})
	if limit >= 0 {
		images = images[:min(limit, len(images))]
	}
	list := make([]v1.ContainerImage, len(images))
	for i, image := range images {
		names := slices.Concat(image.GetRepoDigests(), image.GetRepoTags())
		list[i] = v1.ContainerImage{Names: names[:min(len(names), maxImageNames)], SizeBytes: int64(image.GetSize())}
	}
	return list
}
