package pluginhost

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kernlet/kernlet/core/internal/sys/checkpoint"
)

// vendors is an agent with a folder plugins.d. In its files, the first line is a volume plugin's name
// and perhaps its path, and the rest is its config.
type vendors struct {
	*Host
	t       *testing.T
	watcher *Watcher
	dir     string
	stop    func()
	// holding has a pod hold on to every plugin, and crashing has one killed whenever it is on probation.
	holding, crashing atomic.Bool
}

func newVendors(t *testing.T) *vendors {
	t.Parallel()
	options := testOptions(t)
	v := &vendors{t: t, dir: filepath.Join(options.RootDir, "plugins.d")}
	must(t, errors.Join(os.Chmod(options.RootDir, 0o700), os.Chmod(filepath.Dir(options.RootDir), 0o700)))
	v.start(options)
	t.Cleanup(func() { v.stop() })
	must(t, os.Mkdir(v.dir, 0o755))
	return v
}

func (v *vendors) start(options Options) {
	options.Metrics = nil
	v.Host = New(options)
	v.Handle(Volume, Hooks{Removing: func(*Instance) error {
		if v.holding.Load() {
			return errors.New("it holds a mount")
		}
		return nil
	}})
	must(v.t, v.Start(v.t.Context(), []Spec{block(DNS, "main", 1, "")}))
	v.watcher = v.Watch(Folder{Dir: v.dir, Parse: func(path string, text []byte) ([]Spec, error) {
		header, config, ok := strings.Cut(string(text), "\n")
		if !ok {
			return nil, fmt.Errorf("%s:1: no header", path)
		}
		name, program, _ := strings.Cut(header, " ")
		spec := block(Volume, name, 1, config)
		spec.Path, spec.DefRange.Filename = program, path
		return []Spec{spec}, nil
	}})
	v.watcher.sitOutProbation = func(ctx context.Context) {
		for v.crashing.Load() && v.Statuses()[1].Restarts < 2 && ctx.Err() == nil {
			if p := v.Instances(Volume)[0].process(); p != nil {
				_ = p.child.Kill(ctx)
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
	ctx, cancel := context.WithCancel(v.t.Context())
	done := inBackground(func() { v.watcher.Run(ctx) })
	v.stop = func() {
		cancel()
		<-done
		v.Stop()
	}
	must(v.t, v.watcher.Await(ctx))
}

func (v *vendors) restart() {
	v.stop()
	v.start(v.options)
}

func (v *vendors) write(name, text string) {
	// A scan must not see the file while it is still empty.
	unfinished := filepath.Join(v.options.RootDir, "unfinished")
	must(v.t, os.WriteFile(unfinished, []byte(text), 0o644))
	must(v.t, os.Rename(unfinished, filepath.Join(v.dir, name)))
}

// install also waits until the file is in force.
func (v *vendors) install(name, text string) {
	v.t.Helper()
	v.write(name, text)
	eventually(v.t, v.Host, func() bool {
		kept, _ := os.ReadFile(filepath.Join(v.watcher.inForceDir, name))
		return string(kept) == text
	})
}

func (v *vendors) shows(name, problem string) {
	v.t.Helper()
	eventually(v.t, v.Host, func() bool {
		return slices.ContainsFunc(v.Statuses(), func(s Status) bool {
			return s.Name == name && strings.Contains(s.Warning+s.Error, problem)
		})
	})
}

func (v *vendors) says(want string) (pid int) {
	v.t.Helper()
	got, pid := ask(v.t, v.Instances(Volume)[0])
	if got != want {
		v.t.Errorf("it says %q, want %q", got, want)
	}
	return pid
}

func TestABadUpgradeLeavesThePluginRunning(t *testing.T) {
	v := newVendors(t)
	v.install("a.hcl", "\uFEFFa\r\nsay = \"one\"\r\n")
	pid := v.says("one")
	v.write("a.hcl", "a\nsya = 1")
	v.shows("a", "its plugins run as before: "+v.dir+`/a.hcl:2: volume plugin "a": Unsupported argument`)
	if v.says("one") != pid {
		t.Error("it was restarted")
	}
	v.write("a.hcl", "a\nfail_start = true")
	v.shows("a", "did not start: no hardware")
	v.says("one")

	v.restart()
	v.says("one")
	v.install("a.hcl", "a\nsay = \"two\"")
	v.says("two")
	eventually(t, v.Host, func() bool { return v.Statuses()[1].Warning == "" })
}

func TestAnUpgradeThatKeepsCrashingIsUndone(t *testing.T) {
	v := newVendors(t)
	v.install("a.hcl", "a\nsay = \"one\"")
	v.crashing.Store(true)
	v.write("a.hcl", "a\nsay = \"two\"")
	v.shows("a", "it keeps failing: its process ended: signal: killed")
	v.says("one")
}

func TestAnUpgradeThatIsUnhealthyIsUndone(t *testing.T) {
	v := newVendors(t)
	v.install("a.hcl", "a\nsay = \"one\"")
	v.write("a.hcl", "a\nsick = true")
	v.shows("a", "it failed its health check: too hot")
	v.says("one")
}

func TestTheFileInForceWinsAClashAfterARestart(t *testing.T) {
	v := newVendors(t)
	v.install("b.hcl", "a\nsay = \"kept\"")
	for _, name := range []string{"a.hcl", "c.hcl", "d.hcl"} {
		v.write(name, "a\nsay = \"stale\"")
	}
	v.restart()
	v.says("kept")
}

func TestAnAcceptedPluginStaysWhileItCannotStart(t *testing.T) {
	v := newVendors(t)
	const text = "a\nfail_start = true"
	v.write("a.hcl", text)
	v.shows("a.hcl", "did not start")
	v.stop()
	must(t, checkpoint.WriteFile(filepath.Join(v.watcher.inForceDir, "a.hcl"), []byte(text)))
	v.start(v.options)
	eventually(t, v.Host, func() bool { return v.Statuses()[1].Restarts > 1 })
}

func TestAPluginOutlastsItsFileWhilePodsNeedIt(t *testing.T) {
	v := newVendors(t)
	v.install("a.hcl", "a\nsay = \"one\"")
	v.holding.Store(true)
	must(t, os.Remove(filepath.Join(v.dir, "a.hcl")))
	v.shows("a", "the file is gone, but its plugins still run")
	v.restart()
	v.says("one")
	v.holding.Store(false)
	eventually(t, v.Host, func() bool {
		left, _ := os.ReadDir(v.watcher.inForceDir)
		return len(v.Statuses()) == 1 && len(left) == 0
	})
}

func TestABrokenFileAffectsNoOther(t *testing.T) {
	v := newVendors(t)
	script := func(name, body string, mode os.FileMode) string {
		path := filepath.Join(v.options.RootDir, name)
		must(t, errors.Join(os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), mode), os.Chmod(path, mode)))
		return path
	}
	v.write("hangs.hcl", "hangs "+script("hangs", "exec sleep 600", 0o755)+"\n")
	v.write("loud.hcl", "loud "+script("loud", "echo no such library >&2; exit 1", 0o755)+"\n")
	v.write("open.hcl", "open "+script("open", "", 0o777)+"\n")
	v.write("syntax.hcl", "what")
	v.write(".hidden.hcl", "what")
	v.write("a.hcl~", "what")
	must(t, syscall.Mkfifo(filepath.Join(v.dir, "pipe.hcl"), 0o600))
	v.install("good.hcl", "good\nsay = \"one\"\nprovides = [\"x\"]")
	v.write("copy.hcl", "good\n")
	v.write("clash.hcl", "rival\nprovides = [\"x\"]")
	for file, problem := range map[string]string{
		"loud.hcl": "said: no such library", "open.hcl": "only root may write to", "syntax.hcl": "syntax.hcl:1: no header",
		"pipe.hcl": "not a regular file", "copy.hcl": "already configured in " + v.dir + "/good.hcl",
		"clash.hcl": `clash.hcl:1: volume plugin "rival": volume plugin "good" serves x too`,
	} {
		v.shows(file, problem)
	}
	v.says("one")
	must(t, v.Reload(t.Context(), []Spec{block(DNS, "other", 1, "")}))
	// The file whose plugin hangs is refused too, but only after launchTimeout.
	statuses := slices.DeleteFunc(v.Statuses(), func(s Status) bool { return s.Name == "hangs.hcl" })
	if len(statuses) != 8 || statuses[1].Restarts > 0 || statuses[2].State != Refused {
		t.Errorf("got %+v", statuses)
	}
}

func TestOnlyRootMayControlAPath(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	must(t, errors.Join(os.Chmod(dir, 0o700), os.Chmod(filepath.Dir(dir), 0o700),
		os.Mkdir(in("open"), 0o700), os.Chmod(in("open"), 0o777),
		os.Mkdir(in("sticky"), 0o700), os.Chmod(in("sticky"), 0o777|os.ModeSticky),
		os.WriteFile(in("file"), nil, 0o644), os.WriteFile(in("sticky/file"), nil, 0o644),
		os.Symlink("../file", in("open/link")), os.Symlink(in("open/link"), in("detour")),
		os.Symlink("sticky/../file", in("link")), os.Symlink("loop", in("loop"))))
	for name, want := range map[string]string{
		"file": "<nil>", "link": "<nil>", "sticky/file": "<nil>", "loop": "cannot be followed", "none": "no such file",
		"sticky": "only root may write to " + in("sticky"), "detour": "only root may write to " + in("open"),
	} {
		if got := fmt.Sprint(checkOwner(in(name))); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
