package runner

import (
	"slices"
	"strings"
	"testing"

	"github.com/kernlet/kernlet/core/worker"
)

func TestMissedOOMKills(t *testing.T) {
	exited := func(id string, code int32, reason string) worker.Container {
		return worker.Container{ID: id, State: worker.Exited, ExitCode: code, Reason: reason}
	}
	a, b := worker.Container{ID: "a", State: worker.Running}, worker.Container{ID: "b", State: worker.Running}
	killedA, killedB, namedB := exited("a", 137, "Error"), exited("b", 137, "Error"), exited("b", 137, "OOMKilled")
	markedA := killedA
	markedA.Marks.OOMKilled = true
	type reading struct {
		kills      int64
		containers []worker.Container
	}
	read := func(kills int64, containers ...worker.Container) reading { return reading{kills, containers} }
	for name, c := range map[string]struct {
		readings     []reading
		want, marked string
	}{
		"missed":            {[]reading{read(0), read(0, a), read(2, killedA)}, "OOMKilled", "a"},
		"read again":        {[]reading{read(0), read(2, killedA), read(2, killedA)}, "OOMKilled", "a"},
		"another's signal":  {[]reading{read(0), read(0, killedA)}, "Error", ""},
		"its own exit":      {[]reading{read(0), read(1, exited("a", 1, "Error"))}, "Error", ""},
		"known already":     {[]reading{read(0), read(1, namedB)}, "OOMKilled", ""},
		"another's before":  {[]reading{read(0), read(1, a, namedB), read(1, killedA, namedB)}, "Error OOMKilled", ""},
		"one after another": {[]reading{read(0), read(1, a, namedB), read(2, killedA, namedB)}, "OOMKilled OOMKilled", "a"},
		"another's later":   {[]reading{read(0), read(0, killedA, b), read(1, killedA, killedB)}, "Error OOMKilled", "b"},
		"two at once":       {[]reading{read(0), read(1, killedA, killedB)}, "Error Error", ""},
		"beside a success":  {[]reading{read(0), read(1, a, exited("b", 0, "")), read(1, killedA)}, "OOMKilled", "a"},
		"a success's child": {[]reading{read(0), read(1, exited("b", 0, "")), read(1, killedA)}, "Error", ""},
		"before the agent":  {[]reading{read(3, a), read(3, killedA)}, "Error", ""},
		"without an agent":  {[]reading{read(3, killedA), read(3, killedA)}, "Error", ""},
		"by the last agent": {[]reading{read(3, markedA), read(3, killedA)}, "OOMKilled", ""},
	} {
		var ledger oomLedger
		var reasons, marked []string
		for _, reading := range c.readings {
			containers := slices.Clone(reading.containers)
			if found := ledger.correct(containers, func() int64 { return reading.kills }); found != nil {
				marked = append(marked, found.ID)
			}
			reasons = nil
			for _, ctr := range containers {
				reasons = append(reasons, ctr.Reason)
			}
		}
		if strings.Join(reasons, " ") != c.want || strings.Join(marked, " ") != c.marked {
			t.Errorf("%s: got %q and marked %q, want %q and %q", name, reasons, marked, c.want, c.marked)
		}
	}
}
