package cri

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/worker"
)

// ObserveLaunched adds one sandbox or container to last. That is enough if it is up, and its status has all that a
// list would tell.
func (c *Client) ObserveLaunched(
	ctx context.Context, last worker.Observed, launched worker.Launched,
) (_ worker.Observed, enough bool, _ error) {
	observed := worker.Observed{Sandboxes: slices.Clone(last.Sandboxes), Containers: slices.Clone(last.Containers)}
	if launched.ContainerID == "" {
		reply, err := c.Runtime.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: launched.SandboxID})
		if err != nil && !IsNotFound(err) {
			return observed, false, fmt.Errorf("reading sandbox %s: %s", launched.SandboxID, Message(err))
		}
		sandbox := sandboxOf(reply.GetStatus())
		observed.Sandboxes = append(observed.Sandboxes, sandbox)
		return observed, sandbox.Ready && sandbox.ID == launched.SandboxID && reply.GetStatus().GetMetadata() != nil, nil
	}
	request := &runtimeapi.ContainerStatusRequest{ContainerId: launched.ContainerID, Verbose: launched.NeedsPID}
	reply, err := c.Runtime.ContainerStatus(ctx, request)
	if err != nil && !IsNotFound(err) {
		return observed, false, fmt.Errorf("reading container %s: %s", launched.ContainerID, Message(err))
	}
	details := reply.GetStatus()
	ctr := c.containerOf(&runtimeapi.Container{
		Id: launched.ContainerID, PodSandboxId: launched.SandboxID,
		Metadata: details.GetMetadata(), Annotations: details.GetAnnotations(), CreatedAt: details.GetCreatedAt(),
	}, details)
	ctr.PID = pidIn(reply)
	observed.Containers = append(observed.Containers, ctr)
	return observed, ctr.State == worker.Running && ctr.Name != "" && ctr.Hash != "", nil
}

// PID returns a container's first process, or zero if the runtime does not tell.
func (c *Client) PID(ctx context.Context, id string) int {
	reply, _ := c.Runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: id, Verbose: true})
	return pidIn(reply)
}

// pidIn reads the verbose part, which CRI leaves open. containerd and CRI-O both put the process ID near its
// beginning. The rest, which holds the container's whole OCI spec, is left unread.
func pidIn(reply *runtimeapi.ContainerStatusResponse) (pid int) {
	info := json.NewDecoder(strings.NewReader(reply.GetInfo()["info"]))
	_, err := info.Token()
	for err == nil && info.More() {
		if key, _ := info.Token(); key == "pid" {
			_ = info.Decode(&pid)
			break
		}
		err = info.Decode(new(json.RawMessage))
	}
	return pid
}
