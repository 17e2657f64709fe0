package events

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/internal/cluster/kube/kubetest"
)

func TestWhatEndsAHold(t *testing.T) {
	pod := v1.ObjectReference{Kind: "Pod", Name: "p", UID: "p"}
	for name, tc := range map[string]struct {
		then func(sink *Sink, release func())
		want string
	}{
		"almost all of its time": {func(*Sink, func()) { time.Sleep(longestHold - 1) }, ""},
		"its time":               {func(*Sink, func()) { time.Sleep(longestHold) }, "pulled*1 started*1"},
		"its release":            {func(_ *Sink, release func()) { release() }, "pulled*1 started*1"},
		"a warning": {
			func(s *Sink, _ func()) { s.Record(pod, v1.EventTypeWarning, "Failed", "failed") },
			"pulled*1 started*1 failed*1",
		},
		"another object's warning": {
			func(s *Sink, _ func()) { s.Record(Node("n"), v1.EventTypeWarning, "Failed", "other") }, "other*1",
		},
		"the next hold, which outlasts its release": {func(s *Sink, release func()) {
			s.Hold(pod.UID)
			release()
			s.Record(pod, v1.EventTypeNormal, "Killing", "later")
		}, "pulled*1 started*1"},
	} {
		synctest.Test(t, func(t *testing.T) {
			api := &fakeAPI{}
			sink := NewSink(Options{Client: kubetest.Server(api.serve).Client(t), Log: hclog.NewNullLogger()})
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			go sink.Run(ctx)
			release := sink.Hold(pod.UID)
			sink.Record(pod, v1.EventTypeNormal, "Pulled", "pulled")
			sink.Record(pod, v1.EventTypeNormal, "Started", "started")
			if got := api.after(0, nil); got != "" {
				t.Errorf("%q was not held", got)
			}
			tc.then(sink, release)
			if got := api.after(0, nil); got != tc.want {
				t.Errorf("after %s: got %q, want %q", name, got, tc.want)
			}
		})
	}
}
