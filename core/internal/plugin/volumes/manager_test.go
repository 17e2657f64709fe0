package volumes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	volumev1 "github.com/kernlet/kernlet/proto/kernlet/volume/v1"
)

// fakePopulator answers each request at once, unless it is frozen. What it holds outlasts its processes.
type fakePopulator struct {
	grpc.ClientConnInterface
	path string

	mu      sync.Mutex
	held    map[string]bool
	frozen  bool
	dormant bool
	failure string
	setUps  int
	// ready has the volumes that the newest session has set up. With ownFolders each has a folder below path.
	ready      map[string]bool
	ownFolders bool
	// last is the newest session, and answers holds what its calls got.
	last    *fakeStream
	answers []*volumev1.Answer
}

func (*fakePopulator) Name() string       { return "fake" }
func (*fakePopulator) Provides() []string { return []string{"downwardAPI", "projected", "nfs", "csi"} }

func (f *fakePopulator) Dormant() (dormant bool) {
	f.set(func() { dormant = f.dormant })
	return dormant
}

func (f *fakePopulator) Wake() { f.set(func() { f.dormant = false }) }

func (f *fakePopulator) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fakePopulator) NewStream(
	ctx context.Context, _ *grpc.StreamDesc, _ string, _ ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream := &fakeStream{fakePopulator: f, ctx: ctx, out: make(chan *volumev1.SessionResponse, 100)}
	hello := &volumev1.Hello{}
	f.set(func() {
		f.ready = map[string]bool{}
		f.last, hello.Access = stream, []string{"publish nodes", "get configmaps"}
		for uid := range f.held {
			hello.PodUids = append(hello.PodUids, uid)
		}
	})
	stream.out <- &volumev1.SessionResponse{Message: &volumev1.SessionResponse_Hello{Hello: hello}}
	return stream, nil
}

// Invoke answers BindSubPath.
func (f *fakePopulator) Invoke(_ context.Context, _ string, request, reply any, _ ...grpc.CallOption) (err error) {
	f.set(func() {
		reply.(*volumev1.BindSubPathResponse).Path = f.path
		if !f.ready[request.(*volumev1.BindSubPathRequest).GetVolume()] {
			err = status.Error(codes.FailedPrecondition, "the volume is not ready")
		}
	})
	return err
}

type fakeStream struct {
	grpc.ClientStream
	*fakePopulator
	ctx context.Context
	out chan *volumev1.SessionResponse
}

func (s *fakeStream) RecvMsg(into any) error {
	select {
	case message := <-s.out:
		proto.Merge(into.(proto.Message), message)
		return nil
	case <-s.ctx.Done():
		return io.EOF
	}
}

func (s *fakeStream) SendMsg(message any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.frozen || s.ctx.Err() != nil {
		return s.ctx.Err()
	}
	request := message.(*volumev1.SessionRequest)
	if up := request.GetSetUp(); up != nil {
		s.held[up.GetPod().GetUid()] = true
		s.setUps++
		progress := &volumev1.Progress{
			PodUid: up.GetPod().GetUid(), Volume: up.GetVolumes()[0].GetName(), Revision: up.GetRevision(),
		}
		if progress.Message, progress.Failed = s.failure, s.failure != ""; s.failure == "" {
			progress.Mount = &volumev1.Mount{Path: s.path, Check: volumev1.Check_CHECK_EXISTS}
			if s.ready[progress.GetVolume()] = true; s.ownFolders {
				progress.Mount.Path = filepath.Join(s.path, progress.GetVolume())
			}
		}
		s.out <- &volumev1.SessionResponse{Message: &volumev1.SessionResponse_Progress{Progress: progress}}
	} else if answer := request.GetAnswer(); answer != nil {
		s.answers = append(s.answers, answer)
	} else if down := request.GetTearDown(); down != nil {
		if s.failure == "" {
			delete(s.held, down.GetPodUid())
		}
		done := &volumev1.TornDown{PodUid: down.GetPodUid(), Revision: down.GetRevision(), Error: s.failure}
		s.out <- &volumev1.SessionResponse{Message: &volumev1.SessionResponse_TornDown{TornDown: done}}
	}
	return nil
}

type rig struct {
	*Manager
	populator *fakePopulator
	kill      context.CancelFunc
	recorded  []string
}

func (r *rig) Record(_ v1.ObjectReference, _, reason, message string) {
	r.recorded = append(r.recorded, reason+": "+message)
}

func newRig(t interface{ Cleanup(func()) }, root string) *rig {
	r := &rig{populator: &fakePopulator{path: root, held: map[string]bool{}}, kill: func() {}}
	options := Options{RootDir: root, Node: func() *v1.Node { return &v1.Node{} }, Events: r, Log: hclog.NewNullLogger()}
	r.Manager = NewFor(&options, func() []Plugin { return []Plugin{r.populator} })
	t.Cleanup(func() { r.kill() })
	return r
}

// restart gives the populator a new, healthy process.
func (r *rig) restart() {
	r.kill()
	r.populator.set(func() { r.populator.frozen, r.populator.failure = false, "" })
	var ctx context.Context
	ctx, r.kill = context.WithCancel(context.Background())
	if err := r.Connect(ctx, r.populator, r.populator); err != nil {
		panic(err)
	}
	synctest.Wait()
}

func (r *rig) inUse() error { return r.populators.of(r.populator).inUse() }

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// within gives a call a second.
func within(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return call(ctx)
}

func (r *rig) setUp(pod *v1.Pod) error {
	return within(func(ctx context.Context) error { return r.SetUp(ctx, pod, func(string) {}) })
}

func (r *rig) tearDown(uid types.UID) error {
	return within(func(ctx context.Context) error { return r.TearDown(ctx, labelledPod(uid, "")) })
}

func labelledPod(uid types.UID, tier string) *v1.Pod {
	items := []v1.DownwardAPIVolumeFile{{Path: "labels", FieldRef: &v1.ObjectFieldSelector{FieldPath: "metadata.labels"}}}
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: uid, Namespace: "shop", Labels: map[string]string{"tier": tier}},
		Spec: v1.PodSpec{
			Volumes: []v1.Volume{
				{Name: "info", VolumeSource: v1.VolumeSource{DownwardAPI: &v1.DownwardAPIVolumeSource{Items: items}}},
				{Name: "unused", VolumeSource: v1.VolumeSource{Projected: &v1.ProjectedVolumeSource{}}},
			},
			Containers: []v1.Container{{VolumeMounts: []v1.VolumeMount{{Name: "info", MountPath: "/info"}}}},
		},
	}
}

func TestTablesEmptyInAnyOrder(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			r := newRig(t, root)
			uids, wanted := rapid.SampledFrom([]types.UID{"a", "b"}), map[types.UID]bool{}
			holds := func(uid types.UID) (held bool) {
				r.populator.set(func() { held = r.populator.held[string(uid)] })
				return held
			}
			t.Repeat(map[string]func(*rapid.T){
				"set up": func(t *rapid.T) {
					uid := uids.Draw(t, "pod")
					wanted[uid] = true
					if r.setUp(labelledPod(uid, rapid.StringMatching("[xy]").Draw(t, "tier"))) == nil && !holds(uid) {
						t.Fatalf("pod %s is ready without its volume", uid)
					}
				},
				"tear down": func(t *rapid.T) {
					uid := uids.Draw(t, "pod")
					wanted[uid] = false
					if r.tearDown(uid) == nil && holds(uid) {
						t.Fatalf("pod %s is torn down and still held", uid)
					}
				},
				"freeze":  func(*rapid.T) { r.populator.set(func() { r.populator.frozen = true }) },
				"fail":    func(*rapid.T) { r.populator.set(func() { r.populator.failure = "busy" }) },
				"kill":    func(*rapid.T) { r.kill() },
				"restart": func(*rapid.T) { r.restart() },
			})
			r.restart()
			for uid, want := range wanted {
				if holds(uid) != want || slices.Contains(r.Pods(), uid) != want {
					t.Fatalf("after the replay pod %s is wanted: %t, held: %t, listed in %v", uid, want, holds(uid), r.Pods())
				}
				must(t, r.tearDown(uid))
			}
			synctest.Wait()
			if p := r.populators.of(r.populator); len(r.pods)+len(p.held)+len(p.requests)+len(p.teardowns) > 0 {
				t.Fatalf("left over: %v, %v, %v, %v", r.pods, p.held, p.requests, p.teardowns)
			}
		})
	})
}

func TestOnlyAChangeReachesThePopulator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, t.TempDir())
		r.restart()
		err := errors.Join(r.setUp(labelledPod("a", "x")), r.setUp(labelledPod("a", "x")), r.setUp(labelledPod("a", "y")))
		if err != nil || r.populator.setUps != 2 {
			t.Errorf("%d set-ups, %v", r.populator.setUps, err)
		}
	})
}

func TestASourceThatHasGoneIsNotHandedToTheRuntime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, pod := newRig(t, t.TempDir()), labelledPod("a", "x")
		r.populator.path = filepath.Join(r.options.RootDir, "gone")
		r.restart()
		must(t, r.setUp(pod))
		r.populator.set(func() { r.populator.failure = "no such disk" })
		for range 2 {
			if mounts, _, err := r.Mounts(t.Context(), pod, &pod.Spec.Containers[0], nil); err == nil || r.setUp(pod) == nil {
				t.Errorf("got %v, %v", mounts, err)
			}
		}
		want := []string{`FailedMount: MountVolume.SetUp failed for volume "info": no such disk`}
		if !slices.Equal(r.recorded, want) {
			t.Errorf("events: %q", r.recorded)
		}
	})
}

func TestAContainerWaitsForAReplay(t *testing.T) {
	for _, subPath := range []string{"", "labels"} {
		synctest.Test(t, func(t *testing.T) {
			r, pod := newRig(t, t.TempDir()), labelledPod("a", "x")
			pod.Spec.Containers[0].VolumeMounts[0].SubPath = subPath
			r.restart()
			must(t, r.setUp(pod))
			r.populator.set(func() { r.populator.frozen, r.populator.ready = true, nil })
			if v := r.pod("a").byName["info"]; subPath == "" {
				v.noteProgress(&volumev1.Progress{Revision: v.revision, Message: "mounting it"})
			}
			result := make(chan error)
			go func() {
				_, _, err := r.Mounts(t.Context(), pod, &pod.Spec.Containers[0], nil)
				result <- err
			}()
			synctest.Wait()
			r.restart()
			if err := <-result; err != nil || len(r.recorded) > 0 {
				t.Errorf("subPath %q: got %v, and the events %q", subPath, err, r.recorded)
			}
		})
	}
}

func TestAnOrphanWaitsForAPopulatorThatHasNotStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, t.TempDir())
		r.populator.held["orphan"] = true
		must(t, os.MkdirAll(filepath.Join(r.options.RootDir, "pods/orphan/volumes/kubernetes.io~projected/v"), 0o750))
		if err := r.tearDown("orphan"); err == nil || !strings.Contains(err.Error(), `"fake" has not started`) ||
			r.tearDown("bare") != nil {
			t.Errorf("before the start: %v", err)
		}
		r.restart()
		if r.inUse() == nil || r.tearDown("orphan") != nil || r.inUse() != nil || len(r.populator.held) > 0 {
			t.Errorf("after the start it holds %v", r.populator.held)
		}
	})
}

func TestAPodThatAnEarlierAgentSetUpHearsOfAFailedUnmount(t *testing.T) {
	for name, want := range map[string]string{"web": "[FailedUnmount: busy; trying again]", "": "[]"} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, t.TempDir())
			r.populator.held["adopted"] = true
			r.restart()
			r.populator.set(func() { r.populator.failure = "busy" })
			err := r.TearDown(t.Context(), &v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "adopted", Name: name}})
			if synctest.Wait(); err == nil || fmt.Sprint(r.recorded) != want {
				t.Errorf("pod %q: got %v and the events %q", name, err, r.recorded)
			}
		})
	}
}

func TestARequestDuringAReloadWakesThePopulator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, t.TempDir())
		reload := func() (dormant bool) {
			r.populator.set(func() { r.populator.dormant = true })
			r.pluginsChanged()
			synctest.Wait()
			return r.populator.Dormant()
		}
		if !reload() {
			t.Error("it was woken for nothing")
		}
		r.populator.set(func() { r.populator.dormant = false })
		if r.setUp(labelledPod("a", "x")) == nil || reload() {
			t.Error("the pod must wait, and the populator be woken")
		}
	})
}

func TestSupportsNamesTheField(t *testing.T) {
	for want, source := range map[string]v1.VolumeSource{
		"":                       {PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "c"}},
		"spec.volumes[0].iscsi ": {ISCSI: &v1.ISCSIVolumeSource{}},
		"spec.volumes[0].projected.sources.podCertificate ": {
			Projected: &v1.ProjectedVolumeSource{
				Sources: []v1.VolumeProjection{{PodCertificate: &v1.PodCertificateProjection{}}},
			},
		},
	} {
		err := newRig(t, "").Supports(&v1.Pod{Spec: v1.PodSpec{Volumes: []v1.Volume{{Name: "v", VolumeSource: source}}}})
		if (err == nil) != (want == "") || (err != nil && !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
