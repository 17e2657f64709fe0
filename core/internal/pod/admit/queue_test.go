package admit

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kernlet/kernlet/core/podspec"
)

func TestRoomGoesToThePodThatCameFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		admitter := New(Options{Node: nodeSource{}})
		admit := func(pod *v1.Pod, ticket *Ticket) string {
			termination, _ := admitter.Admit(t.Context(), pod, ticket, quietly)
			return reason(termination)
		}
		began, first, second := time.Now(), asking("first", `requests: {cpu: 2}`), asking("second", `requests: {cpu: 2}`)
		firstTurn, between, secondTurn := admitter.Arrive(first), admitter.Arrive(&v1.Pod{}), admitter.Arrive(second)
		between.End()
		later := make(chan string, 1)
		go func() { later <- admit(second, secondTurn) }()
		synctest.Wait()
		if got, gotLater := admit(first, firstTurn), <-later; got != "" || gotLater != "OutOfcpu" {
			t.Errorf("the first got %q and the second %q", got, gotLater)
		}

		stuck := admitter.Arrive(&v1.Pod{})
		static, behind := podspec.WithOrigin(asking("static", ``), podspec.File, began), asking("behind", ``)
		if got := admit(static, admitter.Arrive(static)); got != "" || time.Since(began) != 0 {
			t.Errorf("a static pod got %q after %v", got, time.Since(began))
		}
		if got := admit(behind, admitter.Arrive(behind)); got != "" || time.Since(began) != maxQueueWait {
			t.Errorf("a pod behind a stuck one got %q after %v", got, time.Since(began))
		}
		if stuck.End(); len(admitter.waiting) > 0 {
			t.Errorf("%d are left in queue", len(admitter.waiting))
		}
	})
}

func TestANewPodWaitsForAnAdoptedOneOnlyIfItNeedsItsRoom(t *testing.T) {
	for resources, want := range map[string]time.Duration{
		`requests: {cpu: 1}`: 0,
		`requests: {cpu: 2}`: time.Second,
		`requests: {cpu: 1, memory: 1}, limits: {cpu: 1, memory: 1}`: time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			admitter, began := New(Options{Node: nodeSource{}}), time.Now()
			adopted, arrival := asking("adopted", `requests: {cpu: 1}`), asking("new", resources)
			admitter.Restore(adopted)
			turn := admitter.Arrive(adopted)
			defer time.AfterFunc(time.Second, func() { admitter.Release(adopted.UID); turn.End() }).Stop()
			refusal, err := admitter.Admit(t.Context(), arrival, admitter.Arrive(arrival), quietly)
			if waited := time.Since(began); refusal != nil || err != nil || waited != want {
				t.Errorf("%s: got %v, %v after %v", resources, refusal, err, waited)
			}
		})
	}
}

// nodeSource has labels that only the API server knows of.
type nodeSource struct {
	fetched      map[string]string
	unregistered error
}

func (nodeSource) Node() *v1.Node { return &v1.Node{Status: v1.NodeStatus{Allocatable: twoCores()}} }

func (n nodeSource) AwaitRegistered(context.Context) error { return n.unregistered }

func (n nodeSource) FetchNode(context.Context) (*v1.Node, error) {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Labels: n.fetched}}, nil
}

func TestTheNodeThatAPodIsCheckedAgainst(t *testing.T) {
	picky, away := pod("p", `{nodeSelector: {disk: ssd}}`), context.Canceled
	for _, tc := range []struct {
		node    nodeSource
		pod     *v1.Pod
		want    string
		wantErr error
	}{
		{nodeSource{}, picky, "NodeAffinity", nil},
		{nodeSource{fetched: map[string]string{"disk": "ssd"}}, picky, "", nil},
		{nodeSource{unregistered: away}, pod("p", `{}`), "", away},
		{nodeSource{unregistered: away}, podspec.WithOrigin(pod("p", `{}`), podspec.File, time.Now()), "", nil},
	} {
		a := New(Options{Node: tc.node})
		refusal, err := a.Admit(t.Context(), tc.pod, a.Arrive(tc.pod), quietly)
		if reason(refusal) != tc.want || !errors.Is(err, tc.wantErr) {
			t.Errorf("%+v: got %v, %v", tc.node, refusal, err)
		}
	}
}
