package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	volumev1 "github.com/kernlet/kernlet/proto/kernlet/volume/v1"
)

// maxMessage cuts what a populator says about a volume.
const maxMessage = 1024

// Plugin is what a populator needs of a pluginhost.Instance.
type Plugin interface {
	grpc.ClientConnInterface
	Name() string
	Provides() []string
	Dormant() bool
	Wake()
}

// populator is one volume plugin and all that it has been asked for. It outlasts the plugin's processes.
type populator struct {
	Plugin
	options    *Options
	operations operations

	mu sync.Mutex
	// session is nil between processes.
	session *session
	// access is what the plugin declared in its last Hello. tables is its last count, and nil before any Hello.
	access []string
	tables *volumev1.Tables
	// publication is the last Publish call's.
	publication *volumev1.Publish
	// held has the pods that a Hello or a request has named, until their teardown succeeds.
	held map[types.UID]bool
	// requests and teardowns are replayed to each new session. No pod is in both.
	requests  map[types.UID][]request
	teardowns map[types.UID]*teardown
}

// request is a volume as its populator was last asked for it.
type request struct {
	volume   *volume
	pod      *v1.Pod
	info     *volumev1.Pod
	spec     *volumev1.Volume
	revision uint64
}

// teardown is one attempt to undo a pod's volumes. It is kept until one succeeds.
type teardown struct {
	revision uint64
	// about is nil for a pod of which only the UID is known.
	about *v1.ObjectReference
	// kinds has one entry for each volume that this process asked for, and began is when the current try did.
	kinds []kind
	began time.Time
	// answered ends at the first outcome, which is err.
	answered context.Context
	done     context.CancelFunc
	err      error
	// warned is the last failure that was reported.
	warned string
}

func (t *teardown) answer(err error) {
	if t.answered.Err() == nil {
		t.err = err
		t.done()
	}
}

func (p *populator) setUp(r request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	uid := r.pod.UID
	p.endTeardown(uid, errors.New("the pod's volumes are being set up again"))
	if earlier := p.find(uid, r.spec.GetName()); earlier != nil {
		*earlier = r
	} else {
		p.requests[uid] = append(p.requests[uid], r)
	}
	p.sendSetUp(r)
	p.Wake()
}

func (p *populator) sendSetUp(r request) {
	p.held[r.pod.UID] = true
	setUp := &volumev1.SetUp{Pod: r.info, Volumes: []*volumev1.Volume{r.spec}, Revision: r.revision}
	p.session.send(&volumev1.SessionRequest{Message: &volumev1.SessionRequest_SetUp{SetUp: setUp}})
}

// withdraw forgets a volume that another populator serves now.
func (p *populator) withdraw(uid types.UID, name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests[uid] = slices.DeleteFunc(p.requests[uid], func(r request) bool { return r.spec.GetName() == name })
}

// find returns nil for a volume that the populator has not been asked for.
func (p *populator) find(uid types.UID, name string) *request {
	for i, r := range p.requests[uid] {
		if r.spec.GetName() == name {
			return &p.requests[uid][i]
		}
	}
	return nil
}

// tearDown returns nil if the populator holds nothing of the pod.
func (p *populator) tearDown(uid types.UID, revision uint64, about *v1.ObjectReference) *teardown {
	p.mu.Lock()
	defer p.mu.Unlock()
	var kinds []kind
	for _, r := range p.requests[uid] {
		kinds = append(kinds, p.kindOf(r.spec))
	}
	if delete(p.requests, uid); !p.held[uid] {
		return nil
	}
	if last := p.teardowns[uid]; last == nil || last.err != nil {
		last = cmp.Or(last, &teardown{about: about, kinds: kinds})
		next := &teardown{revision: revision, about: last.about, warned: last.warned, kinds: last.kinds, began: time.Now()}
		next.answered, next.done = context.WithCancel(context.Background())
		p.teardowns[uid] = next
	}
	p.sendTearDown(uid)
	return p.teardowns[uid]
}

func (p *populator) sendTearDown(uid types.UID) {
	p.held[uid] = true
	tearDown := &volumev1.TearDown{PodUid: string(uid), Revision: p.teardowns[uid].revision}
	p.session.send(&volumev1.SessionRequest{Message: &volumev1.SessionRequest_TearDown{TearDown: tearDown}})
}

func (p *populator) endTeardown(uid types.UID, err error) {
	if t := p.teardowns[uid]; t != nil {
		t.answer(err)
		delete(p.teardowns, uid)
	}
}

// attach takes a new session's Hello, and replays all that is outstanding.
func (p *populator) attach(s *session, first *volumev1.SessionResponse) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.session, p.access, p.tables = s, first.GetHello().GetAccess(), cmp.Or(first.GetTables(), &volumev1.Tables{})
	clear(p.held)
	for _, uid := range first.GetHello().GetPodUids() {
		p.held[types.UID(uid)] = true
	}
	for uid := range p.teardowns {
		p.sendTearDown(uid)
	}
	for _, requests := range p.requests {
		for _, r := range requests {
			p.sendSetUp(r)
		}
	}
}

// receive handles a session's messages until it ends.
func (p *populator) receive(s *session, calls broker) error {
	defer s.cancel()
	for {
		message, err := s.stream.Recv()
		var reported *volume
		p.mu.Lock()
		if p.session == s && err != nil {
			p.session = nil
		} else if p.session == s {
			reported = p.handle(message, calls)
		}
		p.mu.Unlock()
		if err != nil {
			return err
		}
		if reported != nil {
			reported.noteProgress(message.GetProgress())
		}
	}
}

// handle returns the volume that a Progress is about, since its pod's lock cannot be taken here.
func (p *populator) handle(message *volumev1.SessionResponse, calls broker) *volume {
	p.tables = cmp.Or(message.GetTables(), p.tables)
	switch message := message.GetMessage().(type) {
	case *volumev1.SessionResponse_Progress:
		if r := p.find(types.UID(message.Progress.GetPodUid()), message.Progress.GetVolume()); r != nil {
			return r.volume
		}
	case *volumev1.SessionResponse_TornDown:
		p.noteTornDown(message.TornDown)
	case *volumev1.SessionResponse_Call:
		calls.serve(p, message.Call)
	}
	return nil
}

func (p *populator) noteTornDown(done *volumev1.TornDown) {
	uid, failure := types.UID(done.GetPodUid()), truncate(done.GetError())
	t := p.teardowns[uid]
	if t == nil || t.revision != done.GetRevision() {
		return
	}
	for _, k := range t.kinds {
		p.operations.tornDown(k, t.began, failure == "")
	}
	if failure == "" {
		delete(p.held, uid)
		p.endTeardown(uid, nil)
		return
	}
	t.answer(fmt.Errorf("volume plugin %q: %s", p.Name(), failure))
	if failure != t.warned && t.about != nil {
		p.options.Events.Record(*t.about, v1.EventTypeWarning, "FailedUnmount", failure+"; trying again")
	} else if failure != t.warned {
		p.options.Log.Warn("cannot tear down a pod's volumes; trying again", "uid", uid, "cause", failure)
	}
	t.warned, t.began = failure, time.Now()
}

func (p *populator) heldPods() []types.UID {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.held))
}

func (p *populator) inUse() error {
	if held := len(p.heldPods()); held > 0 {
		return fmt.Errorf("it holds volumes of %d pod(s)", held)
	}
	return nil
}

// starting tells that it is unknown what the populator holds. A dormant one holds nothing.
func (p *populator) starting() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tables == nil && !p.Dormant()
}

// removed fails the teardowns of a plugin that has left the config.
func (p *populator) removed() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.session = nil
	for uid := range p.teardowns {
		p.endTeardown(uid, fmt.Errorf("volume plugin %q was removed", p.Name()))
	}
}

func truncate(message string) string {
	if len(message) > maxMessage {
		message = message[:maxMessage] + "..."
	}
	return strings.ToValidUTF8(message, "")
}
