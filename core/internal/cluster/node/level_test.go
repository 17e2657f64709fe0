package node

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheNewestLevelIsTheLinkedAPIs(t *testing.T) {
	module, err := os.ReadFile("../../../../go.mod")
	if want := fmt.Sprintf("\tk8s.io/api v0.%d.", int(NewestLevel)); !strings.Contains(string(module), want) {
		t.Errorf("go.mod lacks %q (%v); go through that release's node features before raising the level", want, err)
	}
}

func TestChooseLevel(t *testing.T) {
	for _, tc := range []struct {
		setting      string
		controlPlane Level
		standalone   bool
		want         string
	}{
		{"auto", 0, false, "1.34"}, {"auto", 36, false, "1.36"}, {"auto", 39, false, "1.37"}, {"auto", 33, false, "1.33"},
		{"1.36", 0, false, "1.34"}, {"1.36", 35, false, "1.35"}, {"1.36", 37, false, "1.36"},
		{"auto", 0, true, "1.34"}, {"1.36", 0, true, "1.36"},
	} {
		expect(t, tc.setting, tc.want, chooseLevel(ParseLevel(tc.setting), tc.controlPlane, tc.standalone))
	}
}

func TestTheLevelFollowsAnUpgrade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &fakeAPI{version: `{"minor": "35+"}`, old: true}
		m, stop := start(t, api, &fakeRuntime{})
		defer stop()
		check := func(what, want string) {
			api.with(func() {
				status := api.node.Status
				expect(t, what, want, status.NodeInfo.KubeletVersion, status.DeclaredFeatures, api.writes, api.asked)
			})
		}
		check("registered", "v1.35.0+kernlet.1 [] 1 1")
		time.Sleep(time.Hour)
		check("idle, though fields are dropped", "v1.35.0+kernlet.1 [] 13 1")
		api.with(func() { api.version, api.old = `{"minor": "37", "emulationMinor": "36"}`, false })
		m.reconnected()
		check("upgraded", "v1.36.0+kernlet.1 [A] 14 2")
		api.with(func() { api.version = `{}` })
		m.reconnected()
		api.with(func() { expect(t, "after a useless answer", "1.36", m.Level()) })
	})
}

func TestARestartKeepsTheLevelWithoutAnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &fakeAPI{version: `{"minor": "37"}`}
		_, stop := start(t, api, &fakeRuntime{})
		api.with(func() { api.version = `{}` })
		stop()
		m, stop := start(t, api, &fakeRuntime{})
		defer stop()
		api.with(func() {
			expect(t, "restarted", "1.37 v1.37.0+kernlet.1", m.Level(), api.node.Status.NodeInfo.KubeletVersion)
		})
	})
}
