package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReportComparesMediansAndLeavesOutWhatWasNotMeasured(t *testing.T) {
	dir := t.TempDir()
	results{
		"kernlet": {"start_ms": {900, 100, 200}, "confined_start_ms": {150, 170}, "job_ms": {1}},
		"kubelet": {"start_ms": {1000}, "confined_start_ms": {1}, "delete_ms": {1}},
	}.report(io.Discard, []string{"kubelet", "kernlet"}, dir)
	got := strings.Join(strings.Fields(string(must(os.ReadFile(filepath.Join(dir, "bench.json"))))), "")
	want := `[{"figure":"start_ms","against":"confined","ratio":1.25,"target":1.15,"kernlet":200,"other":160},` +
		`{"figure":"start_ms","against":"kubelet","ratio":0.2,"target":0.35,"kernlet":200,"other":1000}]`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
