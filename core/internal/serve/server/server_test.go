package server

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kernlet/kernlet/core/internal/cluster/kube/kubetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type onePod struct{}

func (onePod) List() []*v1.Pod { return nil }

func (onePod) Find(_, name string) (*v1.Pod, bool) {
	return &v1.Pod{Spec: v1.PodSpec{Containers: []v1.Container{{Name: "c"}}}}, name == "p"
}

// reviews takes a token as the name of a user, who has the one right that the name spells.
func reviews(calls *int) kubetest.Server {
	return func(r kubetest.Request) (runtime.Object, error) {
		*calls++
		if token := (&authenticationv1.TokenReview{}); strings.HasSuffix(r.Path, "tokenreviews") {
			err := r.Decode(token)
			token.Status.Authenticated = !strings.HasPrefix(token.Spec.Token, "bad")
			token.Status.User.Username = token.Spec.Token
			return token, err
		}
		review := &authorizationv1.SubjectAccessReview{}
		if err := r.Decode(review); err != nil || review.Spec.User == "unlucky" {
			return nil, apierrors.NewServiceUnavailable("try later")
		}
		asked := review.Spec.ResourceAttributes
		review.Status.Allowed = review.Spec.User == asked.Verb+":"+asked.Subresource
		return review, nil
	}
}

func asker(t *testing.T, access Access) func(token, request string) int {
	t.Helper()
	s, err := New(Options{
		Access: access, Debugging: true, Pods: onePod{}, Metrics: prometheus.NewRegistry(), Log: hclog.NewNullLogger(),
		Version: func() string { return "v1.37.0" },
	})
	if err != nil {
		t.Fatal(err)
	}
	s.Handle("GET /stats/summary", handler(s.healthz))
	return func(token, request string) int {
		method, target, _ := strings.Cut(request, " ")
		r, w := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
		if token != "" {
			r.Header.Set("Authorization", "Bearer "+token)
		}
		handler(s.dispatch).ServeHTTP(w, r)
		return w.Code
	}
}

func TestAccess(t *testing.T) {
	ask := asker(t, Access{Client: reviews(new(int)).Client(t), Tokens: true})
	for _, tc := range []struct {
		token, request string
		want           int
	}{
		{"", "GET /healthz", 401},
		{"bad", "GET /healthz", 401},
		{"unlucky", "GET /healthz", 500},
		{"get:healthz", "GET /healthz", 200},
		{"get:proxy", "GET /healthz", 200},
		{"get:pods", "GET /pods", 200},
		{"get:metrics", "GET /metrics", 200},
		{"get:proxy", "GET /metrics", 403},
		{"get:metrics", "GET /metrics/../pods", http.StatusTemporaryRedirect},
		{"get:pods", "GET /logs/..%2Fpods/", 403},
		{"get:stats", "GET /logs/%2e%2e/stats/", 403},
		{"get:metrics", "GET /containerLogs/ns/p/..%2F..%2F..%2Fmetrics", 403},
		{"get:metrics", "GET /stats/summary", 403},
		{"get:stats", "GET /stats/summary", 200},
		{"", "GET /statusz", 401},
		{"get:proxy", "GET /statusz", 403},
		{"get:statusz", "GET /statusz", 200},
		{"", "GET /flagz", 401},
		{"get:statusz", "GET /flagz", 403},
		{"get:configz", "GET /flagz", 200},
		{"get:proxy", "GET /exec/ns/p/c", 403},
		{"create:proxy", "GET /exec/ns/gone/c", 404},
		{"get:proxy", "GET /containerLogs/ns/p/other", 404},
		{"get:proxy", "GET /containerLogs/ns/p/c?tailLines=-1", 400},
		{"create:proxy", "POST /portForward/ns/p?port=65536", 400},
		{"get:proxy", "GET /debug/pprof/heap", 405},
		{"create:checkpoint", "POST /checkpoint/ns/p/other", 404},
		{"create:proxy", "POST /checkpoint/ns/p/c", 403},
	} {
		if got := ask(tc.token, tc.request); got != tc.want {
			t.Errorf("%s as %q: got %d, want %d", tc.request, tc.token, got, tc.want)
		}
	}
	if got := asker(t, Access{Anonymous: true})("", "GET /pods"); got != 403 {
		t.Errorf("anonymous on a standalone node: got %d", got)
	}
}

func TestReviewsAreRememberedAndLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		ask := asker(t, Access{Client: reviews(&calls).Client(t), Tokens: true, TokenTTL: time.Minute, AllowedTTL: time.Hour})
		for _, pause := range []time.Duration{0, time.Second, time.Minute} {
			time.Sleep(pause)
			ask("get:pods", "GET /pods")
		}
		if calls != 3 {
			t.Errorf("%d reviews, want two of the token and one of the right", calls)
		}
		last := 0
		for i := range tokenReviewBurst + 1 {
			last = ask("bad"+strconv.Itoa(i), "GET /pods")
		}
		if known := ask("get:pods", "GET /pods"); last != 429 || known != 200 {
			t.Errorf("in a flood a new token got %d and a known one %d", last, known)
		}
	})
}

func TestLogSource(t *testing.T) {
	ended := func(id string) v1.ContainerState {
		return v1.ContainerState{Terminated: &v1.ContainerStateTerminated{ContainerID: id}}
	}
	waiting := v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}
	running := v1.ContainerState{Running: &v1.ContainerStateRunning{}}
	for _, tc := range []struct {
		state, last v1.ContainerState
		previous    bool
		want        string
	}{
		{running, ended("old"), false, "now"},
		{running, ended("old"), true, "old"},
		{ended("new"), ended("old"), false, "new"},
		{waiting, ended("old"), false, "old"},
		{running, v1.ContainerState{}, true, `previous terminated container "c" in pod "p" not found`},
		{waiting, v1.ContainerState{}, false,
			`container "c" in pod "p" is waiting to start: trying and failing to pull image`},
	} {
		got, err := logSource(v1.ContainerStatus{
			Name: "c", ContainerID: "now", State: tc.state, LastTerminationState: tc.last,
		}, "p", tc.previous)
		if err != nil {
			got = err.Error()
		}
		if got != tc.want {
			t.Errorf("got %q, want %q", got, tc.want)
		}
	}
}

func FuzzLogOptions(f *testing.F) {
	for _, seed := range []string{
		"tailLines=2&limitBytes=9&timestamps=true", "sinceSeconds=9223372036854775807",
		"sinceTime=x&stream=Stderr", "tail=all",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		query, _ := url.ParseQuery(text)
		now := time.Now()
		options, err := logOptions(query, now)
		if err == nil && (options.LimitBytes < 0 || *cmp.Or(options.TailLines, new(int64)) < 0 ||
			!query.Has("sinceTime") && options.Since.After(now)) {
			t.Errorf("accepted %+v", options)
		}
	})
}

func FuzzPorts(f *testing.F) {
	for _, seed := range []string{"80", "1,65535", "080", "", "0", "65536", "-1", "+1", "80,", "4294967376"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		ports, err := parsePorts([]string{list})
		if err != nil {
			return
		}
		for n, text := range strings.Split(list, ",") {
			if ports[n] < 1 || ports[n] > 65535 || strconv.Itoa(int(ports[n])) != strings.TrimLeft(text, "0") {
				t.Errorf("%q was read as %d", text, ports[n])
			}
		}
	})
}

func FuzzOnlyABearerTokenNamesAUser(f *testing.F) {
	for _, seed := range []string{
		"Bearer ann", " bEARER  ann ", "Bearer", "Bearer bad", "Basic ann", "Bearerann", "Bearer a b", "",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		g, err := newAuthFilter(Access{Client: reviews(new(int)).Client(t), Tokens: true})
		if err != nil {
			t.Fatal(err)
		}
		user, _ := g.authenticate(&http.Request{Header: http.Header{"Authorization": {header}}})
		words := strings.Fields(header)
		if user != nil && (len(words) < 2 || !strings.EqualFold(words[0], "bearer") || strings.HasPrefix(words[1], "bad")) {
			t.Errorf("taken for %q", user.Username)
		}
	})
}

// The right is picked from the path before the router sees it, so the two must read it alike.
func FuzzNoPathBorrowsAnotherRight(f *testing.F) {
	for _, seed := range []string{
		"/metrics", "/metrics/../pods", "/metrics%2F..%2Fpods", "//exec/ns/p/c", "/%65xec/ns/p/c",
		"/exec/ns/p/..%2F..%2F..%2Fstats", "/pods/", "/",
	} {
		f.Add(seed)
	}
	s, err := New(Options{Debugging: true, Metrics: prometheus.NewRegistry()})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, target string) {
		parsed, err := url.ParseRequestURI(target)
		if err != nil {
			return
		}
		served, pattern := s.mux.Handler(&http.Request{Method: http.MethodGet, URL: parsed})
		if pattern == "" || reflect.TypeOf(served) == reflect.TypeOf(http.RedirectHandler("", 0)) {
			return
		}
		_, route, _ := strings.Cut(pattern, "/")
		right := func(path string) string { return fmt.Sprint(attributesFor(http.MethodGet, path)) }
		if got, want := right(parsed.Path), right(route); got != want {
			t.Errorf("it reaches %s with the right %s, and not %s", pattern, got, want)
		}
	})
}

func TestAStartingAgentSaysWhatItWaitsFor(t *testing.T) {
	s, err := New(Options{
		Access: Access{Anonymous: true, AlwaysAllow: true}, Pods: onePod{}, Metrics: prometheus.NewRegistry(),
		Starting: func() error { return http.ErrHandlerTimeout },
	})
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]int{"/healthz": 503, "/pods": 503, "/metrics": 200} {
		w := httptest.NewRecorder()
		handler(s.dispatch).ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		if w.Code != want || want == 503 && w.Body.String() != http.ErrHandlerTimeout.Error() {
			t.Errorf("%s: got %d %s", path, w.Code, w.Body)
		}
	}
}
