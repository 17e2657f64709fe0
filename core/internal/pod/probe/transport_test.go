package probe

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

func localTarget() Target {
	return Target{IP: "127.0.0.1", Container: podspec.Container{Container: &v1.Container{}}}
}

// answering serves one connection: it writes an answer, and then does what its last argument says.
func answering(t *testing.T, answer string, then func(net.Conn)) *v1.HTTPGetAction {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan struct{})
	t.Cleanup(func() { _ = listener.Close(); <-done })
	go func() {
		defer close(done)
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		if request, err := http.ReadRequest(bufio.NewReader(conn)); err != nil || !request.Close {
			t.Errorf("want a request with Connection: close, got %v, %v", request, err)
		}
		_, _ = io.WriteString(conn, answer)
		then(conn)
	}()
	return &v1.HTTPGetAction{Port: intstr.FromInt32(portOf(listener))}
}

func TestAnswersThatServersGive(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\n"
	hangUp := func(net.Conn) {}
	stayOpen := func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }
	repeat := func(text string) func(net.Conn) {
		return func(conn net.Conn) {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(conn, strings.Repeat(text, 100))
			}
		}
	}
	for _, tc := range []struct {
		name, answer string
		then         func(net.Conn)
		want         outcome
		output       string
	}{
		{"a body up to the hang-up", "HTTP/1.0 200 OK\r\n\r\nok", hangUp, passed, ""},
		{"a connection that stays open", ok + "Content-Length: 2\r\n\r\nok", stayOpen, passed, ""},
		{"early hints", "HTTP/1.1 103 Early Hints\r\n\r\n" + ok + "\r\n", hangUp, passed, ""},
		{"an endless body", ok + "Transfer-Encoding: chunked\r\n\r\n", repeat("4\r\nmore\r\n"), passed, ""},
		{"endless headers", ok, repeat("More: more\r\n"), failed, ""},
		{"endless hints", "", repeat("HTTP/1.1 100 Continue\r\n\r\n"), failed, ""},
		{"another protocol", "HTTP/1.1 101 Switching Protocols\r\n\r\n", stayOpen, failed, "statuscode: 101"},
		{"a body cut short", ok + "Content-Length: 9\r\n\r\nok", hangUp, failed, "unexpected EOF"},
		{"no answer", "", hangUp, failed, `": EOF`},
		{"no HTTP", "SSH-2.0\r\n", hangUp, failed, "malformed HTTP response"},
	} {
		got := Prober{Level: level}.httpProbe(t.Context(), localTarget(), answering(t, tc.answer, tc.then))
		if got.outcome != tc.want || !strings.Contains(got.output, tc.output) {
			t.Errorf("%s: got %+v", tc.name, got)
		}
	}
}

func TestTheContextEndsATryAtAnyPoint(t *testing.T) {
	for _, answer := range []string{"", "HTTP/1.1 200 OK\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"} {
		ctx, cancel := context.WithCancel(t.Context())
		action := answering(t, answer, func(conn net.Conn) { cancel(); _, _ = io.Copy(io.Discard, conn) })
		got := Prober{Level: level}.httpProbe(ctx, localTarget(), action)
		if got.outcome != failed || !strings.HasSuffix(got.output, context.Canceled.Error()) {
			t.Errorf("after %q: got %+v", answer, got)
		}
	}
}

func TestAHeaderCannotAddAnother(t *testing.T) {
	action := answering(t, "", func(net.Conn) { t.Error("the request was sent") })
	action.HTTPHeaders = []v1.HTTPHeader{{Name: "A", Value: "a\r\nB: b"}}
	got := Prober{Level: level}.httpProbe(t.Context(), localTarget(), action)
	if got.outcome != failed || !strings.Contains(got.output, "invalid header field value") {
		t.Errorf("got %+v", got)
	}
}

func TestNetworkProbesShareWakeUps(t *testing.T) {
	began := time.Unix(100, 5e6)
	for period, want := range map[int32]string{10: "[5.234s 16s 26s]", 3: "[5.234s 8.3s 11.3s]"} {
		spec := &v1.Probe{InitialDelaySeconds: 5, PeriodSeconds: period}
		now := began.Add(234 * time.Millisecond)
		tries := newSchedule(worker.ProbeLiveness, worker.ProbeArgs{StartedAt: now}, spec, now)
		tries.epoch = began
		var times []time.Duration
		for range 3 {
			now, _ = tries.next(now)
			times = append(times, now.Sub(began))
		}
		if fmt.Sprint(times) != want {
			t.Errorf("every %d s: tried at %v", period, times)
		}
	}
}

func BenchmarkHTTPProbe(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	action := &v1.HTTPGetAction{Port: intstr.FromInt32(portOf(server.Listener))}
	for b.Loop() {
		if got := (Prober{Level: level}).httpProbe(b.Context(), localTarget(), action); got.outcome != passed {
			b.Fatal(got)
		}
	}
}
