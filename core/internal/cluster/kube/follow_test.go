package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

// script answers requests with its replies in turn, and then not at all. An empty reply is a failed connection,
// "429 N" asks for a pause of N seconds, and "silent" is a watch that stays open.
type script struct {
	replies []string
	log     []string
	times   []time.Time
	// checked has the versions that it was asked whether it has. It lacks lostVersion, and cannot tell of busyVersion.
	checked []string
}

const lostVersion, busyVersion = 70, 80

func (s *script) check(version string) *http.Response {
	s.checked = append(s.checked, version)
	code, body := http.StatusOK, list(9)
	switch version {
	case strconv.Itoa(lostVersion):
		code, body = http.StatusGatewayTimeout, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 504,
			"reason": "Timeout", "details": {"causes": [{"reason": "ResourceVersionTooLarge"}], "retryAfterSeconds": 1}}`
	case strconv.Itoa(busyVersion):
		code, body = http.StatusTooManyRequests, ""
	}
	header := http.Header{"Content-Type": {"application/json"}, "Retry-After": {"1"}}
	return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(strings.NewReader(body))}
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	if query := r.URL.Query(); query.Get("resourceVersionMatch") == "NotOlderThan" {
		return s.check(query.Get("resourceVersion")), nil
	}
	call := "list"
	if query := r.URL.Query(); query.Has("watch") {
		call = "watch from " + query.Get("resourceVersion")
	}
	s.times = append(s.times, time.Now())
	if s.log = append(s.log, call); len(s.replies) == 0 {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	reply := s.replies[0]
	if s.replies = s.replies[1:]; reply == "" {
		return nil, errors.New("unreachable")
	}
	if seconds, throttled := strings.CutPrefix(reply, "429 "); throttled {
		header := http.Header{"Retry-After": {seconds}}
		return &http.Response{StatusCode: http.StatusTooManyRequests, Header: header, Body: http.NoBody}, nil
	}
	body := io.NopCloser(strings.NewReader(reply))
	if reply == "silent" {
		reader, writer := io.Pipe()
		context.AfterFunc(r.Context(), func() { _ = writer.Close() })
		body = reader
	}
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: body,
	}, nil
}

func list(version int) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "PodList", "metadata": {"resourceVersion": "%d"}, "items": [{}]}`,
		version)
}

func event(kind string, version int) string {
	return fmt.Sprintf(`{"type": %q, "object": {"apiVersion": "v1", "kind": "Pod", `+
		`"metadata": {"resourceVersion": "%d"}}}`, kind, version)
}

func refusal(code int, reason string) string {
	return fmt.Sprintf(`{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "code": %d, "reason": %q}}`,
		code, reason)
}

func TestFollow(t *testing.T) {
	for name, tc := range map[string]struct {
		replies []string
		want    string
	}{
		"a watch that ends goes on from its last event or bookmark": {
			[]string{list(1), event("ADDED", 2) + event("DELETED", 3) + event("BOOKMARK", 7)},
			"list, reset to 1, watch from 1, 2 deleted=false, 3 deleted=true, watch from 7",
		},
		"an expired version takes a new list, and is no failure": {
			[]string{list(1), refusal(http.StatusGone, "Expired"), list(9)},
			"list, reset to 1, watch from 1, list, reset to 1, watch from 9",
		},
		"any other error takes one too": {
			[]string{list(1), refusal(http.StatusInternalServerError, "InternalError"), list(9)},
			"list, reset to 1, watch from 1, failed, list, reset to 1, watch from 9",
		},
		"a refused watch is resumed": {
			[]string{list(1), "", "", event("ADDED", 2)},
			"list, reset to 1, watch from 1, failed, watch from 1, failed, watch from 1, resumed, 2 deleted=false, " +
				"watch from 2",
		},
		"and so is a throttled one": {
			[]string{list(1), "429 ", refusal(http.StatusTooManyRequests, "TooManyRequests")},
			"list, reset to 1, watch from 1, failed, watch from 1, resumed, failed, watch from 1",
		},
		"a version that a restore from backup has lost takes a new list": {
			[]string{list(lostVersion), "", " ", list(9)},
			"list, reset to 1, watch from 70, failed, watch from 70, list, reset to 1, watch from 9",
		},
		"even if no connection failed": {
			[]string{list(lostVersion), " ", " ", list(9)},
			"list, reset to 1, watch from 70, watch from 70, list, reset to 1, watch from 9",
		},
		"a version that cannot be confirmed holds up no event": {
			[]string{list(busyVersion), "", event("ADDED", 81)},
			"list, reset to 1, watch from 80, failed, watch from 80, resumed, 81 deleted=false, watch from 81",
		},
		"and its silent watch is soon made again": {
			[]string{list(busyVersion), "", "silent"},
			"list, reset to 1, watch from 80, failed, watch from 80, resumed, watch from 80",
		},
		"unlike that of a confirmed one": {
			[]string{list(1), "", "silent"}, "list, reset to 1, watch from 1, failed, watch from 1, resumed",
		},
		"a list that fails resets nothing": {
			[]string{"", "", list(1)}, "list, failed, list, failed, list, reset to 1, watch from 1",
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			if got := strings.Join(follow(t, tc.replies, time.Minute).log, ", "); got != tc.want {
				t.Errorf("%s:\n got %s\nwant %s", name, got, tc.want)
			}
		})
	}
}

func TestOnlyAResumedWatchIsConfirmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := follow(t, []string{list(1), event("ADDED", 2), "429 ", "", event("ADDED", 3)}, time.Minute)
		if !slices.Equal(s.checked, []string{"2"}) {
			t.Errorf("asked for %v", s.checked)
		}
	})
}

func TestASilentWatchIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if log := follow(t, []string{list(1)}, 2*watchLifetime+time.Minute).log; len(log) < 4 ||
			!slices.Contains(log[3:], "list") {
			t.Errorf("got %v", log)
		}
	})
}

func TestALongOutageTakesANewList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if log := follow(t, append([]string{list(1)}, make([]string, 30)...), 3*time.Minute).log; log[len(log)-1] != "list" {
			t.Errorf("got %v", log)
		}
	})
}

func TestRetryAfterIsHonouredWithJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := follow(t, append([]string{list(1)}, slices.Repeat([]string{"429 8"}, 40)...), 10*time.Minute)
		var pauses []time.Duration
		for i := 2; i <= 41; i++ {
			pauses = append(pauses, s.times[i].Sub(s.times[i-1]))
		}
		if slices.Min(pauses) < 8*time.Second || slices.Max(pauses[:10]) == slices.Min(pauses[:10]) ||
			slices.Contains(s.log[1:], "list") {
			t.Errorf("paused for %v in %v", pauses, s.log)
		}
	})
}

func follow(t *testing.T, replies []string, timeout time.Duration) *script {
	s := &script{replies: replies}
	client, err := New(&rest.Config{Host: "http://api.invalid", QPS: -1, Transport: s})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	client.Pods("").Follow(ctx, "", Follower[*v1.Pod]{
		Reset: func(pods []*v1.Pod) { s.log = append(s.log, fmt.Sprint("reset to ", len(pods))) },
		Change: func(pod *v1.Pod, deleted bool) {
			s.log = append(s.log, fmt.Sprint(pod.ResourceVersion, " deleted=", deleted))
		},
		Failed:  func(error) { s.log = append(s.log, "failed") },
		Resumed: func() { s.log = append(s.log, "resumed") },
	})
	return s
}

// lasting has each watch end when its time is up, but for the third, which breaks off just before that.
type lasting struct{ watches int }

func (l *lasting) RoundTrip(r *http.Request) (*http.Response, error) {
	body := io.NopCloser(strings.NewReader(list(1)))
	if query := r.URL.Query(); query.Has("watch") {
		lifetime, _ := time.ParseDuration(query.Get("timeoutSeconds") + "s")
		if l.watches++; l.watches == 3 {
			lifetime -= time.Second
		}
		reader, writer := io.Pipe()
		time.AfterFunc(lifetime, func() { _ = writer.Close() })
		context.AfterFunc(r.Context(), func() { _ = writer.Close() })
		body = reader
	}
	header := http.Header{"Content-Type": {"application/json"}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: body}, nil
}

func TestARenewedWatchIsNoNewConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &lasting{}
		client, err := New(&rest.Config{Host: "http://api.invalid", QPS: -1, Transport: server})
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Hour)
		defer cancel()
		var connected []int
		client.Pods("").Follow(ctx, "", Follower[*v1.Pod]{
			Reset: func([]*v1.Pod) {}, Connected: func() { connected = append(connected, server.watches) },
		})
		if !slices.Equal(connected, []int{1, 4}) {
			t.Errorf("of %d watches, %v were new connections", server.watches, connected)
		}
	})
}
