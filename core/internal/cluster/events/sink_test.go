package events

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/internal/cluster/kube/kubetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fakeAPI struct {
	mu     sync.Mutex
	err    error
	writes []string
}

func (f *fakeAPI) serve(r kubetest.Request) (runtime.Object, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	event := &v1.Event{}
	switch {
	case f.err != nil:
		return nil, f.err
	case r.Method == http.MethodPatch:
		count, _, _ := strings.Cut(string(r.Body), ",")
		f.writes = append(f.writes, count)
	case r.Decode(event) == nil:
		f.writes = append(f.writes, fmt.Sprint(event.Message, "*", event.Count))
	}
	return event, nil
}

// after lets time pass, returns what was written, and sets the answer from then on.
func (f *fakeAPI) after(wait time.Duration, err error) string {
	time.Sleep(wait)
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	writes := strings.Join(f.writes, " ")
	f.writes, f.err = nil, err
	return writes
}

func TestSink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &fakeAPI{}
		sink := NewSink(Options{Client: kubetest.Server(api.serve).Client(t), Log: hclog.NewNullLogger()})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go sink.Run(ctx)
		record := func(message string, times int) {
			for range times {
				sink.Record(Node("n"), v1.EventTypeWarning, "Reason", message)
				synctest.Wait()
			}
		}
		expect := func(what, got, want string) {
			if got != want {
				t.Errorf("%s: got %q, want %q", what, got, want)
			}
		}
		record("a", 2)
		expect("a repeat is a count", api.after(0, errors.New("away")), `a*1 {"count":2`)
		record("b", 1)
		record("c", 3)
		api.after(time.Hour, nil)
		// Jitter makes the last pause of the outage longer than maxBackoff, though never twice as long.
		expect("an outage loses nothing", api.after(2*maxBackoff, nil), "b*1 c*3")
		record("d", 100)
		expect("a flood is cut short", strconv.Itoa(len(strings.Fields(api.after(0, nil)))), strconv.Itoa(promptWrites))
		expect("its count still arrives", api.after(slowPeriod, apierrors.NewBadRequest("no")), `{"count":100`)
		record("e", 1)
		api.after(0, nil)
		record("f", 1)
		expect("a refusal holds nothing up", api.after(time.Hour, apierrors.NewInternalError(errors.New("webhook"))), "f*1")
		record("g", 1)
		api.after(time.Minute, nil)
		record("h", 1)
		expect("nor does a lasting error", api.after(time.Hour, nil), "h*1")
	})
}

func TestANodesEventsGetItsUID(t *testing.T) {
	for _, tc := range []struct {
		about       v1.ObjectReference
		known, want types.UID
	}{
		{Node("n"), "", "n"},
		{Node("n"), "node", "node"},
		{v1.ObjectReference{Kind: "Pod", Name: "p", UID: "pod"}, "node", "pod"},
	} {
		got := &v1.Event{}
		client := kubetest.Server(func(r kubetest.Request) (runtime.Object, error) { return got, r.Decode(got) }).Client(t)
		sink := NewSink(Options{Client: client, NodeUID: func() types.UID { return tc.known }, Log: hclog.NewNullLogger()})
		sink.Record(tc.about, v1.EventTypeNormal, "Reason", "")
		event, _, _ := sink.next()
		if err := sink.write(t.Context(), event, false); err != nil || got.InvolvedObject.UID != tc.want {
			t.Errorf("got %q and %v, want %q", got.InvolvedObject.UID, err, tc.want)
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	sink := NewSink(Options{Client: kubetest.Server(nil).Client(t), Log: hclog.NewNullLogger()})
	for i := range 3 * maxQueued {
		sink.Record(Node(strconv.Itoa(i)), v1.EventTypeNormal, "Once", "")
		sink.Record(Node("noisy"), v1.EventTypeNormal, "Varying", strconv.Itoa(i))
	}
	if len(sink.history.topics) != maxTopics || len(sink.queue) != maxQueued {
		t.Errorf("%d topics and %d queued", len(sink.history.topics), len(sink.queue))
	}
	recent := sink.Recent("noisy")
	if last := recent[len(recent)-1]; len(recent) != maxMessages+1 ||
		last.Count != 3*maxQueued-maxMessages || !strings.HasPrefix(last.Message, combined) {
		t.Errorf("%d events, the last %q with count %d", len(recent), last.Message, last.Count)
	}
}
