package stats

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	statsapi "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
)

func TestPressureReachesTheSummaryAndTheSeries(t *testing.T) {
	stalls := func(seconds int) string {
		return fmt.Sprintf("some avg10=1.00 avg60=2.00 avg300=3.00 total=%d000000\n", seconds) +
			"full avg10=0.00 avg60=0.00 avg300=0.00 total=500000\n"
	}
	files := map[string]string{"memory.stat": "", "memory.current": "1", "memory.max": "max"}
	report := func() (statsapi.PodStats, string) {
		usage, _ := filesOf(files).usageV2(true)
		usage.Time = time.Unix(1, 0)
		page := httptest.NewRecorder()
		serve(page, httptest.NewRequest(http.MethodGet, "/", nil), seriesOf(usage))
		s := &summarizer{after: map[string]rate{}}
		return s.pod(&Pod{Pod: &v1.Pod{}, Usage: usage, Containers: []Container{{Usage: usage}}}), page.Body.String()
	}
	if pod, text := report(); pod.CPU.PSI != nil || pod.IO != nil || strings.Contains(text, "pressure") {
		t.Errorf("without the kernel's figures: %+v\n%s", pod, text)
	}
	files["cpu.pressure"], files["memory.pressure"], files["io.pressure"] = stalls(1), stalls(2), stalls(3)
	pod, text := report()
	got := fmt.Sprint(*pod.CPU.PSI, pod.Memory.PSI.Some.Total, pod.IO.PSI.Some.Total, pod.Containers[0].IO.PSI.Some.Total)
	if want := "{{500000 0 0 0} {1000000 1 2 3}} 2000000 3000000 3000000"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, want := range []string{
		"cpu_waiting_seconds_total 1 ", "memory_waiting_seconds_total 2 ", "io_waiting_seconds_total 3 ",
		"io_stalled_seconds_total 0.5 ",
	} {
		if !strings.Contains(text, "\ncontainer_pressure_"+want) {
			t.Errorf("no %s in\n%s", want, text)
		}
	}
}

func seriesOf(usage Usage) func(context.Context, *page) {
	return func(_ context.Context, p *page) { usageSeries(p, usage) }
}

func TestHugePagesAreNotAvailableMemory(t *testing.T) {
	node := &v1.Node{Status: v1.NodeStatus{Capacity: v1.ResourceList{
		"memory": resource.MustParse("8Gi"), "hugepages-2Mi": resource.MustParse("1Gi"),
		"hugepages-1Gi": resource.MustParse("2Gi"), "ephemeral-storage": resource.MustParse("1Gi"),
	}}}
	// The limit does not depend on whether this machine's cgroups can be read.
	if usage, _ := New(Options{Node: func() *v1.Node { return node }}).NodeMemory(); usage.MemoryLimit != 5<<30 {
		t.Errorf("got %d", usage.MemoryLimit)
	}
}

func TestRate(t *testing.T) {
	r := rate{at: time.Unix(0, 0)}
	for _, step := range []struct {
		at, used time.Duration
		want     uint64
	}{
		{10 * time.Second, 5 * time.Second, 5e8}, {10*time.Second + time.Millisecond, 6 * time.Second, 5e8},
		{12 * time.Second, 9 * time.Second, 2e9}, {20 * time.Second, 0, 0},
	} {
		if r = r.next(Usage{Time: time.Unix(0, int64(step.at)), CPU: step.used}); r.nanoCores != step.want {
			t.Errorf("%+v: got %d", step, r.nanoCores)
		}
	}
}

func FuzzTaskCount(f *testing.F) {
	for _, seed := range []string{
		"", "/", "0.1 0.2 0.3 1/", "0.1 0.2 0.3 1/-5 9", "1/0x10 9", "1/010 9", "1/12x 9", "1/18446744073709551616 9",
	} {
		f.Add(seed, uint64(70000))
	}
	f.Fuzz(func(t *testing.T, text string, tasks uint64) {
		if got, err := parseTaskCount(fmt.Sprintf("0.52 10.00 0.30 3/%d 4194303\n", tasks)); got != tasks || err != nil {
			t.Errorf("%d tasks were read as %d, %v", tasks, got, err)
		}
		got, err := parseTaskCount(text)
		if err == nil && !regexp.MustCompile(fmt.Sprintf(`/0*%d( |$)`, got)).MatchString(text) {
			t.Errorf("%q was read as %d", text, got)
		}
	})
}

func TestTheKernelsTaskCountIsRead(t *testing.T) {
	if used, capacity, err := readPIDs(); used == 0 || capacity == 0 || err != nil {
		t.Errorf("got %d of %d, %v", used, capacity, err)
	}
}
