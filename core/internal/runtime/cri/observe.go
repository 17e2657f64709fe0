package cri

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/worker"
)

// messageReader gives the termination message of a container that has exited.
type messageReader = func(*runtimeapi.ContainerStatus) string

// Observe reads one pod, asking for details only of what differs from last.
func (c *Client) Observe(
	ctx context.Context, uid types.UID, last worker.Observed, terminationMessage messageReader,
) (worker.Observed, error) {
	var observed worker.Observed
	selector := map[string]string{LabelPodUID: string(uid)}
	ofContainers := &runtimeapi.ContainerFilter{LabelSelector: selector}
	ofSandboxes := &runtimeapi.PodSandboxFilter{LabelSelector: selector}
	// Containers come first: a sandbox that is listed later cannot be older than they are.
	containers, err := c.Runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: ofContainers})
	if err != nil {
		return observed, fmt.Errorf("listing containers: %s", Message(err))
	}
	sandboxes, err := c.Runtime.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{Filter: ofSandboxes})
	if err != nil {
		return observed, fmt.Errorf("listing sandboxes: %s", Message(err))
	}
	for _, listed := range sandboxes.GetItems() {
		sandbox, err := c.sandbox(ctx, listed, last.Sandboxes)
		if err == nil {
			observed.Sandboxes = append(observed.Sandboxes, sandbox)
		} else if !IsNotFound(err) {
			return observed, fmt.Errorf("reading sandbox %s: %s", listed.GetId(), Message(err))
		}
	}
	for _, listed := range containers.GetContainers() {
		ctr, err := c.container(ctx, listed, last.Containers, terminationMessage)
		if err == nil {
			observed.Containers = append(observed.Containers, ctr)
		} else if !IsNotFound(err) {
			return observed, fmt.Errorf("reading container %s: %s", listed.GetId(), Message(err))
		}
	}
	return observed, nil
}

// IsNotFound says whether the runtime has no such sandbox or container.
func IsNotFound(err error) bool { return status.Code(err) == codes.NotFound }

func (c *Client) sandbox(
	ctx context.Context, listed *runtimeapi.PodSandbox, known []worker.Sandbox,
) (worker.Sandbox, error) {
	sandbox := worker.Sandbox{
		ID: listed.GetId(), Attempt: listed.GetMetadata().GetAttempt(), CreatedAt: unixNano(listed.GetCreatedAt()),
		Ready: listed.GetState() == runtimeapi.PodSandboxState_SANDBOX_READY,
	}
	if !sandbox.Ready {
		return sandbox, nil
	}
	if i := slices.IndexFunc(known, func(s worker.Sandbox) bool { return s.ID == sandbox.ID && s.Ready }); i >= 0 {
		return known[i], nil
	}
	reply, err := c.Runtime.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: sandbox.ID})
	read := sandboxOf(reply.GetStatus())
	sandbox.Ready, sandbox.IPs = read.Ready, read.IPs
	return sandbox, err
}

func sandboxOf(details *runtimeapi.PodSandboxStatus) worker.Sandbox {
	sandbox := worker.Sandbox{
		ID: details.GetId(), Attempt: details.GetMetadata().GetAttempt(), CreatedAt: unixNano(details.GetCreatedAt()),
		Ready: details.GetState() == runtimeapi.PodSandboxState_SANDBOX_READY,
	}
	namespaces := details.GetLinux().GetNamespaces().GetOptions()
	if network := details.GetNetwork(); network.GetIp() != "" {
		sandbox.IPs = []string{network.GetIp()}
		for _, extra := range network.GetAdditionalIps() {
			sandbox.IPs = append(sandbox.IPs, extra.GetIp())
		}
	} else if network != nil && namespaces != nil {
		// A sandbox that has lost its network is of no more use than a dead one.
		sandbox.Ready = sandbox.Ready && namespaces.GetNetwork() == runtimeapi.NamespaceMode_NODE
	}
	return sandbox
}

func (c *Client) container(
	ctx context.Context, listed *runtimeapi.Container, known []worker.Container, terminationMessage messageReader,
) (worker.Container, error) {
	for _, ctr := range known {
		state := stateOf(listed.GetState())
		same := ctr.State == state || ctr.State == worker.StartBegun && state == worker.Created
		// A runtime may learn that a kill was the OOM killer's a moment after the exit.
		if ctr.ID == listed.GetId() && same && !ctr.KilledWithoutReason() {
			return ctr, nil
		}
	}
	reply, err := c.Runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: listed.GetId()})
	if err != nil {
		return worker.Container{}, err
	}
	details := reply.GetStatus()
	ctr := c.containerOf(listed, details)
	if ctr.State == worker.Exited {
		ctr.FinishedAt, ctr.ExitCode = unixNano(details.GetFinishedAt()), details.GetExitCode()
		ctr.Reason, ctr.Message = details.GetReason(), details.GetMessage()
		if message := terminationMessage(details); message != "" && ctr.Message != "" {
			ctr.Message += ": " + message
		} else if message != "" {
			ctr.Message = message
		}
	}
	return ctr, nil
}

// containerOf leaves out how a container has ended.
func (c *Client) containerOf(listed *runtimeapi.Container, details *runtimeapi.ContainerStatus) worker.Container {
	recorded := listed.GetAnnotations()
	ctr := worker.Container{
		ID: listed.GetId(), URL: c.Facts().Name + "://" + listed.GetId(), SandboxID: listed.GetPodSandboxId(),
		Name: listed.GetMetadata().GetName(), Attempt: listed.GetMetadata().GetAttempt(), State: stateOf(details.GetState()),
		Hash: recorded[AnnotationHash], StartedAt: unixNano(details.GetStartedAt()),
		FromKubelet: recorded[AnnotationFormat] == "",
		Image:       details.GetImage().GetImage(), ImageRef: details.GetImageRef(),
		EarlierBoot: c.bootTime != nil && unixNano(listed.GetCreatedAt()).Before(c.bootTime()),
	}
	// Where these are missing or damaged, zero is safe: no back-off, and a resize to the spec.
	ctr.Crashes, _ = strconv.Atoi(recorded[AnnotationCrashes])
	ctr.Crashes = max(ctr.Crashes, 0)
	_ = json.Unmarshal([]byte(recorded[AnnotationResources]), &ctr.Resources)
	if limits, has := recorded[AnnotationPodLimits]; has {
		ctr.PodLimits = v1.ResourceList{}
		_ = json.Unmarshal([]byte(limits), &ctr.PodLimits)
	}
	if round, _ := strconv.Atoi(recorded[AnnotationRound]); round > 0 {
		ctr.Round = round
	}
	if user := details.GetUser().GetLinux(); user != nil {
		ctr.User = &v1.ContainerUser{Linux: &v1.LinuxContainerUser{
			UID: user.GetUid(), GID: user.GetGid(), SupplementalGroups: user.GetSupplementalGroups(),
		}}
	}
	if abortedBeforeRunning(details) {
		ctr.State = worker.StartAborted
	}
	return ctr
}

// abortedBeforeRunning recognises what containerd leaves when the caller of StartContainer dies:
// exit 128, as after a crash. Only the message tells the cause, and whether the step that runs the process had been
// reached.
func abortedBeforeRunning(details *runtimeapi.ContainerStatus) bool {
	message := details.GetMessage()
	return details.GetState() == runtimeapi.ContainerState_CONTAINER_EXITED && details.GetReason() == "StartError" &&
		strings.HasPrefix(message, "failed to create containerd task: ") &&
		strings.HasSuffix(message, context.Canceled.Error())
}

func stateOf(state runtimeapi.ContainerState) worker.ContainerState {
	switch state {
	case runtimeapi.ContainerState_CONTAINER_CREATED:
		return worker.Created
	case runtimeapi.ContainerState_CONTAINER_RUNNING:
		return worker.Running
	case runtimeapi.ContainerState_CONTAINER_EXITED:
		return worker.Exited
	default:
		return worker.Unknown
	}
}

func unixNano(nanoseconds int64) time.Time {
	if nanoseconds <= 0 {
		return time.Time{}
	}
	return time.Unix(0, nanoseconds)
}
