package csi

import (
	"os"
	"strings"
	"testing"

	volumev1 "github.com/kernlet/kernlet/proto/kernlet/volume/v1"
)

func TestRequiresRepublish(t *testing.T) {
	play(t, map[string]func(*rig){"follows the secret by itself, and outlasts a refusal": func(r *rig) {
		const first, wrong, second = "Zmlyc3Q=", "d3Jvbmc=", "c2Vjb25k"
		setWord := func(encoded string) { r.objects["secrets"] = `{"data": {"word": "` + encoded + `"}}` }
		word := func() string {
			text, _ := os.ReadFile(r.file("a", "mount"))
			return string(text)
		}
		r.objects["csidrivers"] = `{"spec": {"attachRequired": false, "requiresRepublish": true}}`
		setWord(first)
		r.setUp("a", false)

		setWord(wrong)
		failed := r.await(func(m *volumev1.SessionResponse) bool { return m.GetProgress().GetFailed() }).GetProgress()
		if !strings.Contains(failed.GetMessage(), "wrong word") || failed.GetMount() == nil || word() != "first" {
			r.t.Errorf("a refusal gave {%v}, and left %q", failed, word())
		}
		setWord(second)
		r.await(func(*volumev1.SessionResponse) bool { return word() == "second" })
		r.wantUndone("")
		r.tearDown("a")
		r.wantUndone("unpublish disk from a, unstage disk")
	}})
}
