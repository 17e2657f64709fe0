package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kernlet/kernlet/cmd/kernlet/e2e/harness"
)

var record = flag.Bool("record", false, "write the .want files; needs AGENT=kubelet")

// A script that matches disturbs the node, needs something of which it has one, or has a deadline of seconds.
var needsTheNode = regexp.MustCompile(`lab agent|MANIFESTS|kill -[A-Z]|/etc/kubernetes/(kernlet|resolv)|\$CONFIG|` +
	`(faults|witness|held-start)\.sh|systemctl|configure |hugepages-|hostPort|pod-resources|within [0-9] |never Ready`)

// TestCases runs the scripts whose .want files are what the upstream kubelet made them print.
// CASES, a list of patterns, names others in their place.
func TestCases(t *testing.T) {
	if *record && harness.Agent() != "kubelet" {
		t.Fatal("record from the kubelet: set AGENT=kubelet")
	}
	patterns := []string{"cases/*.sh"}
	if harness.InGuest() {
		patterns = append(patterns, "guest/*.sh")
	}
	if named := strings.Fields(os.Getenv("CASES")); len(named) > 0 {
		patterns = named
	}
	for _, pattern := range patterns {
		runScripts(t, pattern, *record)
	}
}

// TestBeyond runs the scripts that the kubelet fails.
func TestBeyond(t *testing.T) { runScripts(t, "beyond/*.sh", false) }

// TestNode runs the scripts whose .want files were written for kernlet, and never compared with the kubelet.
func TestNode(t *testing.T) { runScripts(t, "node/*.sh", false) }

// TestCurrent runs the scripts that need the newest control plane. Their .want files were written for kernlet.
func TestCurrent(t *testing.T) { runScripts(t, "current/*.sh", false) }

func runScripts(t *testing.T, pattern string, record bool) {
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("no scripts match %s", pattern)
	}
	for _, path := range paths {
		stem := strings.TrimSuffix(path, ".sh")
		t.Run(filepath.Base(stem), func(t *testing.T) {
			script := read(t, path)
			use := harness.Shared
			if needsTheNode.MatchString(script) {
				use = harness.Alone
			}
			got, err := use(t).Try(script)
			if record && err == nil && got != "" {
				err = writeWant(stem, got)
			}
			if err != nil {
				t.Error(err)
			}
			if want := read(t, wantFile(stem)); got != want {
				t.Errorf("got:\n%s\nwant:\n%s", got, want)
			}
		})
	}
}

// wantFile is NAME.want, unless the node is a guest and NAME.guest.want has the kubelet's other answer there.
func wantFile(stem string) string {
	if _, err := os.Stat(stem + ".guest.want"); err == nil && harness.InGuest() {
		return stem + ".guest.want"
	}
	return stem + ".want"
}

// writeWant never lets a guest's answer replace the host's.
func writeWant(stem, got string) error {
	path := wantFile(stem)
	if onHost, err := os.ReadFile(stem + ".want"); err == nil && harness.InGuest() && string(onHost) != got {
		path = stem + ".guest.want"
	}
	return os.WriteFile(path, []byte(got), 0o644)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
