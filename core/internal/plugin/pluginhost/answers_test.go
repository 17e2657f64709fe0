package pluginhost

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kernlet/kernlet/core/internal/sys/checkpoint"
	pluginv1 "github.com/kernlet/kernlet/proto/kernlet/plugin/v1"
)

func TestADormantPluginIsLaunchedOnceForTheSameQuestion(t *testing.T) {
	options, sleepy := testOptions(t), block(Volume, "sleepy", 1, "")
	launches := func(spec Spec) bool {
		t.Helper()
		options.Metrics = nil
		h := New(options)
		defer h.Stop()
		must(t, h.Start(t.Context(), []Spec{spec}))
		if status := h.Statuses()[0]; status.State != Dormant || status.Version != "1.2.3" {
			t.Errorf("got %+v", status)
		}
		plugin := h.Instances(Volume)[0]
		ask(t, plugin)
		return plugin.currentPlan().question != "" || h.launcher.question(spec, plugin.currentPlan().binary) == ""
	}
	file := filepath.Join(options.RootDir, "kernlet", "plugin-answers", "volume.sleepy.json")
	for _, tc := range []struct {
		name   string
		change func()
		want   bool
	}{
		{"at first", func() {}, true},
		{"again", func() {}, false},
		{"with a damaged record", func() { must(t, os.WriteFile(file, nil, 0o600)) }, true},
		{"on another node", func() { options.NodeName = "node2" }, true},
		{"from another file", func() {
			program, err := os.ReadFile(options.Bundle)
			must(t, err)
			options.Bundle = filepath.Join(t.TempDir(), filepath.Base(options.Bundle))
			must(t, os.WriteFile(options.Bundle, program, 0o755))
		}, true},
		{"again", func() {}, false},
		{"with settings", func() { sleepy.Config = `say = "hello"` }, true},
	} {
		if tc.change(); launches(sleepy) != tc.want {
			t.Errorf("%s, a launch is not %t", tc.name, tc.want)
		}
	}
}

func TestTheFormatOfAnAnswer(t *testing.T) {
	const golden = "testdata/answer.v1.json"
	l := &launcher{answersDir: t.TempDir()}
	p := &plan{
		spec: Spec{Kind: Volume, Name: "csi"}, question: "0a1b", version: "1.2.3", provides: []string{"csi"},
		dormancy: &pluginv1.Dormancy{
			SocketDirs: []string{"/a"}, RegistrationType: "CSIPlugin", ListenSockets: []string{"/b"},
		},
	}
	l.saveAnswer(p)
	want, err := os.ReadFile(golden)
	must(t, err)
	if got, _ := os.ReadFile(l.answerFile(p.spec)); strings.TrimSpace(string(got)) != strings.TrimSpace(string(want)) {
		t.Errorf("stored %s", got)
	}
	if got, err := checkpoint.Load[answer](golden, answerVersion); !slices.Equal(got.Provides, p.provides) {
		t.Errorf("read %+v, %v", got, err)
	}
}
