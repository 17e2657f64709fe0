package stats

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestSeriesAreGroupedAndABadLabelDropsOnlyItsOwn(t *testing.T) {
	got := httptest.NewRecorder()
	serve(got, httptest.NewRequest(http.MethodGet, "/", nil), func(_ context.Context, p *page) {
		pod := p.with("pod", "a")
		pod.with("interface", "eth0").timed(time.UnixMilli(7)).counter("sent", "Sent.", 1)
		pod.gauge("limit", "Limit.", 2)
		pod.with("interface", "\xff").with("more", "x").counter("sent", "Sent.", 3)
		pod.with("interface", "\"\n").counter("sent", "Sent.", 4)
	})
	const want = `# HELP limit Limit.
# TYPE limit gauge
limit{pod="a"} 2
# HELP sent Sent.
# TYPE sent counter
sent{interface="eth0",pod="a"} 1 7
sent{interface="\"\n",pod="a"} 4
`
	if got.Body.String() != want {
		t.Errorf("got:\n%s", got.Body)
	}
}

func TestOnlyTheNewestOfPodsWithTheSameLabelsHasSeries(t *testing.T) {
	pod := func(name string, created int64) *Pod {
		return &Pod{Pod: &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(created, 0)}}}
	}
	old, other, successor := pod("a", 1), pod("b", 2), pod("a", 3)
	got := newestOfEach([]*Pod{old, other, successor}, func(pod *Pod) string { return pod.Name })
	if !slices.Equal(got, []*Pod{successor, other}) {
		t.Errorf("got %v", got)
	}
}
