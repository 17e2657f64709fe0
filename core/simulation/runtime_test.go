package simulation

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/runtime/cri"
)

// runtime is one agent's connection. A call that the core does not make would panic.
type runtime struct {
	runtimeapi.RuntimeServiceClient
	runtimeapi.ImageServiceClient
	*agent
}

var errNotFound = status.Error(codes.NotFound, "not found")

func (r runtime) do(ctx context.Context, name string, effect func() error) error {
	return r.call(ctx, &r.runtimeHost, name, effect)
}

func (r runtime) Version(
	context.Context, *runtimeapi.VersionRequest, ...grpc.CallOption,
) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{RuntimeName: "fake"}, nil
}

func (r runtime) Status(
	context.Context, *runtimeapi.StatusRequest, ...grpc.CallOption,
) (*runtimeapi.StatusResponse, error) {
	return &runtimeapi.StatusResponse{}, nil
}

func (r runtime) ImageStatus(
	ctx context.Context, q *runtimeapi.ImageStatusRequest, _ ...grpc.CallOption,
) (*runtimeapi.ImageStatusResponse, error) {
	reply, image := &runtimeapi.ImageStatusResponse{}, q.GetImage().GetImage()
	return received(reply, r.do(ctx, "image "+image, func() error {
		if r.images[image] || r.instant {
			reply.Image = &runtimeapi.Image{Id: image}
		}
		return nil
	}))
}

func (r runtime) PullImage(
	ctx context.Context, q *runtimeapi.PullImageRequest, _ ...grpc.CallOption,
) (*runtimeapi.PullImageResponse, error) {
	image := q.GetImage().GetImage()
	return &runtimeapi.PullImageResponse{ImageRef: image}, r.do(ctx, "pull "+image, func() error {
		r.images[image] = true
		return nil
	})
}

func (r runtime) RunPodSandbox(
	ctx context.Context, q *runtimeapi.RunPodSandboxRequest, _ ...grpc.CallOption,
) (*runtimeapi.RunPodSandboxResponse, error) {
	reply, meta := &runtimeapi.RunPodSandboxResponse{}, q.GetConfig().GetMetadata()
	return received(reply, r.do(ctx, "run sandbox "+meta.GetUid(), func() error {
		for _, other := range r.of(types.UID(meta.GetUid())).sandboxes {
			if other.config.GetMetadata().GetAttempt() == meta.GetAttempt() {
				return status.Error(codes.AlreadyExists, "the name is reserved")
			}
		}
		r.serial++
		s := &sandbox{
			id: fmt.Sprintf("%s/sandbox%d", meta.GetUid(), r.serial), config: q.GetConfig(), ready: true, made: time.Now(),
		}
		r.sandboxes[s.id], r.of(s.uid()).sandboxes[s.id], reply.PodSandboxId = s, s, s.id
		r.emit(s, s.id, runtimeapi.ContainerEventType_CONTAINER_CREATED_EVENT)
		r.emit(s, s.id, runtimeapi.ContainerEventType_CONTAINER_STARTED_EVENT)
		return nil
	}))
}

func (r runtime) StopPodSandbox(
	ctx context.Context, q *runtimeapi.StopPodSandboxRequest, _ ...grpc.CallOption,
) (*runtimeapi.StopPodSandboxResponse, error) {
	return &runtimeapi.StopPodSandboxResponse{}, r.do(ctx, "stop "+q.GetPodSandboxId(), func() error {
		return r.stopSandbox(q.GetPodSandboxId())
	})
}

func (w *world) stopSandbox(id string) error {
	s := w.sandboxes[id]
	if s == nil {
		return errNotFound
	}
	for _, c := range w.runningIn(s.uid()) {
		if c.sandbox == s {
			w.checkStop(c)
			w.exit(c, 137)
		}
	}
	s.ready = false
	w.emit(s, id, runtimeapi.ContainerEventType_CONTAINER_STOPPED_EVENT)
	return nil
}

func (r runtime) RemovePodSandbox(
	ctx context.Context, q *runtimeapi.RemovePodSandboxRequest, _ ...grpc.CallOption,
) (*runtimeapi.RemovePodSandboxResponse, error) {
	id := q.GetPodSandboxId()
	return &runtimeapi.RemovePodSandboxResponse{}, r.do(ctx, "remove "+id, func() error {
		if err := r.stopSandbox(id); err != nil {
			return err
		}
		for _, held := range []*podObjects{r.of(r.sandboxes[id].uid()), r.of("")} {
			maps.DeleteFunc(held.containers, func(_ string, c *container) bool { return c.sandbox.id == id })
			delete(held.sandboxes, id)
		}
		return nil
	})
}

func (r runtime) PodSandboxStatus(
	ctx context.Context, q *runtimeapi.PodSandboxStatusRequest, _ ...grpc.CallOption,
) (*runtimeapi.PodSandboxStatusResponse, error) {
	reply := &runtimeapi.PodSandboxStatusResponse{}
	return received(reply, r.do(ctx, "read "+q.GetPodSandboxId(), func() error {
		s := r.sandboxes[q.GetPodSandboxId()]
		if s == nil {
			return errNotFound
		}
		reply.Status = &runtimeapi.PodSandboxStatus{
			Id: s.id, Metadata: s.config.GetMetadata(), CreatedAt: s.made.UnixNano(),
			State: s.state(), Network: &runtimeapi.PodSandboxNetworkStatus{Ip: "192.0.2.2"},
		}
		return nil
	}))
}

func (r runtime) ListPodSandbox(
	ctx context.Context, q *runtimeapi.ListPodSandboxRequest, _ ...grpc.CallOption,
) (*runtimeapi.ListPodSandboxResponse, error) {
	reply, uid := &runtimeapi.ListPodSandboxResponse{}, types.UID(q.GetFilter().GetLabelSelector()[cri.LabelPodUID])
	return received(reply, r.do(ctx, "list sandboxes "+string(uid), func() error {
		for _, s := range sorted(r.of(uid).sandboxes) {
			reply.Items = append(reply.Items, &runtimeapi.PodSandbox{
				Id: s.id, Metadata: s.config.GetMetadata(), State: s.state(), CreatedAt: s.made.UnixNano(),
				Labels: s.config.GetLabels(), Annotations: s.config.GetAnnotations(),
			})
		}
		return nil
	}))
}

func (r runtime) ListContainers(
	ctx context.Context, q *runtimeapi.ListContainersRequest, _ ...grpc.CallOption,
) (*runtimeapi.ListContainersResponse, error) {
	reply, uid := &runtimeapi.ListContainersResponse{}, types.UID(q.GetFilter().GetLabelSelector()[cri.LabelPodUID])
	return received(reply, r.do(ctx, "list containers "+string(uid), func() error {
		for _, c := range sorted(r.of(uid).containers) {
			reply.Containers = append(reply.Containers, &runtimeapi.Container{
				Id: c.id, PodSandboxId: c.sandbox.id, Metadata: c.config.GetMetadata(), State: c.state,
				Labels: c.config.GetLabels(), Annotations: c.config.GetAnnotations(),
			})
		}
		return nil
	}))
}

func (r runtime) CreateContainer(
	ctx context.Context, q *runtimeapi.CreateContainerRequest, _ ...grpc.CallOption,
) (*runtimeapi.CreateContainerResponse, error) {
	reply, meta := &runtimeapi.CreateContainerResponse{}, q.GetConfig().GetMetadata()
	return received(reply, r.do(ctx, "create "+q.GetPodSandboxId()+" "+meta.GetName(), func() error {
		s := r.sandboxes[q.GetPodSandboxId()]
		if s == nil {
			return errNotFound
		}
		for _, other := range r.of(s.uid()).containers {
			if other.name() == meta.GetName() && other.config.GetMetadata().GetAttempt() == meta.GetAttempt() {
				return status.Error(codes.AlreadyExists, "the name is reserved")
			}
		}
		r.serial++
		c := &container{
			id:      fmt.Sprintf("%s.%s.%d", s.uid(), meta.GetName(), r.serial),
			sandbox: s, config: q.GetConfig(), over: make(chan struct{}),
		}
		c.memory = q.GetConfig().GetLinux().GetResources().GetMemoryLimitInBytes()
		r.containers[c.id], r.of(s.uid()).containers[c.id], reply.ContainerId = c, c, c.id
		return nil
	}))
}

// onContainer is a call about one container.
func (r runtime) onContainer(ctx context.Context, verb, id string, effect func(*container) error) error {
	return r.do(ctx, verb+" "+id, func() error {
		if c := r.containers[id]; c != nil {
			return effect(c)
		}
		return errNotFound
	})
}

func (r runtime) StartContainer(
	ctx context.Context, q *runtimeapi.StartContainerRequest, _ ...grpc.CallOption,
) (*runtimeapi.StartContainerResponse, error) {
	return &runtimeapi.StartContainerResponse{}, r.onContainer(ctx, "start", q.GetContainerId(), func(c *container) error {
		if c.state != created || !c.sandbox.ready {
			return status.Error(codes.FailedPrecondition, "the container or its sandbox is in the wrong state")
		}
		return r.start(c)
	})
}

func (r runtime) StopContainer(
	ctx context.Context, q *runtimeapi.StopContainerRequest, _ ...grpc.CallOption,
) (*runtimeapi.StopContainerResponse, error) {
	var over chan struct{}
	err := r.onContainer(ctx, "stop", q.GetContainerId(), func(c *container) error {
		if c.state == running {
			r.checkStop(c)
			if over = c.over; r.instant {
				r.exit(c, 0)
				return nil
			} else if c.config.GetCommand()[0] == "serve" {
				r.exitAfter(c, 50*time.Millisecond, 0)
			}
			r.exitAfter(c, time.Duration(q.GetTimeout())*time.Second, 137)
		}
		return nil
	})
	if err == nil && over != nil {
		select {
		case <-over:
			r.turn("stopped " + q.GetContainerId())
		case <-ctx.Done():
			err = ctx.Err()
		case <-r.death:
			err = errAway
		}
	}
	return &runtimeapi.StopContainerResponse{}, err
}

func (r runtime) RemoveContainer(
	ctx context.Context, q *runtimeapi.RemoveContainerRequest, _ ...grpc.CallOption,
) (*runtimeapi.RemoveContainerResponse, error) {
	return &runtimeapi.RemoveContainerResponse{},
		r.onContainer(ctx, "remove", q.GetContainerId(), func(c *container) error {
			if c.state == running {
				r.checkStop(c)
				r.exit(c, 137)
			}
			delete(r.containers, c.id)
			delete(r.of(c.sandbox.uid()).containers, c.id)
			return nil
		})
}

func (r runtime) ContainerStatus(
	ctx context.Context, q *runtimeapi.ContainerStatusRequest, _ ...grpc.CallOption,
) (*runtimeapi.ContainerStatusResponse, error) {
	reply := &runtimeapi.ContainerStatusResponse{}
	return received(reply, r.onContainer(ctx, "read", q.GetContainerId(), func(c *container) error {
		reply.Status = &runtimeapi.ContainerStatus{
			Annotations: c.config.GetAnnotations(),
			Metadata:    c.config.GetMetadata(), State: c.state, Image: c.config.GetImage(), ExitCode: c.code,
			Reason: c.reason, Message: c.message, StartedAt: c.started.UnixNano(), FinishedAt: c.finished.UnixNano(),
			Resources: &runtimeapi.ContainerResources{Linux: &runtimeapi.LinuxContainerResources{MemoryLimitInBytes: c.memory}},
		}
		return nil
	}))
}

func (r runtime) ExecSync(
	ctx context.Context, q *runtimeapi.ExecSyncRequest, _ ...grpc.CallOption,
) (*runtimeapi.ExecSyncResponse, error) {
	reply := &runtimeapi.ExecSyncResponse{}
	return received(reply,
		r.onContainer(ctx, "exec "+strings.Join(q.GetCmd(), " "), q.GetContainerId(), func(c *container) error {
			if c.state != running {
				return status.Error(codes.FailedPrecondition, "not running")
			}
			if c.sick {
				reply.ExitCode = 1
			}
			return nil
		}))
}

type eventStream struct {
	grpc.ClientStream
	agent  *agent
	done   <-chan struct{}
	events chan event
}

func (s eventStream) Recv() (event, error) {
	select {
	case e, open := <-s.events:
		_ = s.agent.awaitThaw(context.Background(), &s.agent.runtimeHost, 0)
		if s.agent.turn("event"); open {
			return e, nil
		}
	case <-s.done:
	}
	return nil, errAway
}

func (r runtime) GetContainerEvents(
	ctx context.Context, _ *runtimeapi.GetEventsRequest, _ ...grpc.CallOption,
) (grpc.ServerStreamingClient[runtimeapi.ContainerEventResponse], error) {
	stream := eventStream{agent: r.agent, done: ctx.Done(), events: make(chan event, 64)}
	return stream, r.do(ctx, "subscribe", func() error {
		// Some runtimes have no stream, and must be polled.
		if r.world.seed%16 == 0 {
			return status.Error(codes.Unimplemented, "no events")
		}
		if !r.dead {
			r.stream = stream.events
		}
		return nil
	})
}
