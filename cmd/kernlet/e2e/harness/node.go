package harness

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// ConfigFile is the agent's config inside the lab.
const ConfigFile = "/etc/kubernetes/kernlet.hcl"

// There is one node, whichever tests are running.
var occupancy sync.RWMutex

// Node is one test's use of the lab's node.
type Node struct {
	*Shell
	// NS is the test's own namespace: $NS in a script, and NS in what it prints.
	NS string
}

// Shared is for a test that only runs pods in its namespace. It runs in parallel with others of its kind.
func Shared(t *testing.T) *Node {
	t.Helper()
	t.Parallel()
	occupancy.RLock()
	t.Cleanup(occupancy.RUnlock)
	return newNode(t)
}

// Alone is for a test that disturbs the node. Afterwards the manifest folder is empty,
// the config and resolv.conf are as they were, and the agent runs.
func Alone(t *testing.T) *Node {
	t.Helper()
	occupancy.Lock()
	t.Cleanup(occupancy.Unlock)
	saved := NewShell(t)
	saved.Sh(step("save_node"))
	n := newNode(t)
	t.Cleanup(func() { saved.Sh(step("restore_node")) })
	return n
}

func step(name string) string { return Steps(Script("../harness/node.sh")).Call(name) }

var unfitForName = regexp.MustCompile(`[^a-z0-9]+`)

func newNode(t *testing.T) *Node {
	t.Helper()
	name := strings.TrimPrefix(t.Name()[strings.LastIndex(t.Name(), "/")+1:], "Test")
	name = unfitForName.ReplaceAllString(strings.ToLower(name), "-")
	name = strings.Trim(name[:min(len(name), 28)], "-")
	n := &Node{Shell: NewShell(t), NS: fmt.Sprintf("%s-%05d", name, rand.N(100000))} //nolint:gosec // a name
	n.namespace, n.Env = n.NS, []string{"NS=" + n.NS}
	var offset int64
	if info, err := os.Stat(LogFile(Name(), "agent")); err == nil {
		offset = info.Size()
	}
	n.Sh(step("create_namespace"))
	t.Cleanup(func() {
		if t.Failed() {
			_, _ = n.Try(step("start_dead_daemons")) // if that fails, so does removing the pods
			state, _ := n.Try(step("describe_namespace"))
			t.Logf("%s%s", state, logSince(Name(), offset))
		}
		if _, err := n.Try(step("delete_namespace")); err != nil {
			t.Errorf("removing the test's pods: %v", err)
		}
	})
	return n
}

// Configure restarts the agent with more HCL. A block replaces the lab's block with the same header,
// which must start its line. Only a test that is Alone may call it.
func (n *Node) Configure(hcl string) {
	n.t.Helper()
	text, err := os.ReadFile(ConfigFile)
	if err != nil {
		n.t.Fatal(err)
	}
	for _, header := range regexp.MustCompile(`(?m)^\w[^={\n]*\{`).FindAllString(hcl, -1) {
		text = regexp.MustCompile(`(?ms)^`+regexp.QuoteMeta(header)+`([^\n]*\}$|.*?^\})`).ReplaceAll(text, nil)
	}
	if err := os.WriteFile(ConfigFile, []byte(string(text)+"\n"+hcl+"\n"), 0o644); err != nil {
		n.t.Fatal(err)
	}
	n.Sh(step("reconfigure"))
}

// Own starts a lab of the test's own with `lab up KIND`, and returns a shell inside it.
// It is for tests that run outside the shared lab. Each env entry is NAME=VALUE.
func Own(t *testing.T, suffix, kind string, env ...string) *Shell {
	t.Helper()
	if InGuest() {
		// The scripts and their folder must be where the guest sees them.
		if err := os.MkdirAll(labsDir+"/tmp", 0o755); err != nil {
			t.Fatal(err)
		}
		t.Setenv("TMPDIR", labsDir+"/tmp")
	}
	name, s := Name()+"-"+suffix, NewShell(t)
	s.Env, s.Timeout = append([]string{"LAB=" + name}, env...), 15*time.Minute
	if os.Getenv("KEEP") == "" {
		s.downAtEnd()
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(logSince(name, 0))
			// A kernel panic shows only here.
			if console, err := os.ReadFile(LogFile(name, "guest")); err == nil {
				t.Logf("the guest's console:\n%q", lastLines(string(console), 60))
			}
		}
	})
	s.Sh("flock --close . " + Script("lab") + " up " + kind)
	s.prefix, s.Timeout = []string{Script("lab"), "exec"}, 5*time.Minute
	return s
}

// downAtEnd ends the lab with the test. No clean-up runs after a signal or a timeout, so a process of its own waits for
// a pipe to close. The lock lets a lab that is coming up finish first.
func (s *Shell) downAtEnd() {
	s.t.Helper()
	const script = `cat; flock . true; exec "$0" down`
	cmd := command(context.Background(), "env", slices.Concat(s.Env, []string{"sh", "-c", script, Script("lab")})...)
	var complaints strings.Builder
	cmd.Dir, cmd.Stderr = s.Dir, &complaints
	alive, err := cmd.StdinPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() {
		if err := errors.Join(alive.Close(), cmd.Wait()); err != nil {
			s.t.Errorf("ending the lab: %v\n%s", err, &complaints)
		}
	})
}

// Outside returns a copy of Own's shell that runs beside the control plane, and so outlasts a guest's reboot.
func (s *Shell) Outside() *Shell {
	outside := *s
	outside.prefix = []string{Script("lab"), "outside"}
	return &outside
}

// For returns a copy of the shell that reports to a subtest.
func (s *Shell) For(t testing.TB) *Shell {
	copied := *s
	copied.t = t
	return &copied
}

func logSince(lab string, offset int64) string {
	text, err := os.ReadFile(LogFile(lab, "agent"))
	if err != nil {
		return ""
	}
	return "the agent's log:\n" + lastLines(string(text[min(offset, int64(len(text))):]), 60)
}
