package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestImportsPointOneWay(t *testing.T) {
	const module = "github.com/kernlet/kernlet/"
	rules := []struct{ from, to, why string }{
		{`^(core/|cmd/kernlet$)`, `^plugins/`, "the core links no plugin code"},
		{`^core/`, `^sdk`, "the core meets plugins only through proto"},
		{`^(sdk|proto|plugins|cmd/kernlet-plugins|cmd/internal)`, `^(core/|k8s.io/client-go)`, "a plugin uses only what a vendor can, and stays light"},
		{`^(sdk|proto)`, `^plugins/`, "the SDK knows no plugin"},
		{`^proto`, `^sdk`, "the protocols depend on nothing of ours"},
		{`^core/`, `^k8s.io/mount-utils`, "the core mounts nothing"},
		{`^core/worker$`, `^(core/|k8s.io/client-go|k8s.io/cri-api|google.golang.org/grpc)`, "the scheduler needs only podspec"},
		{`^core/`, `^core/(agent|config)$`, "only the agent wires, and only it knows the config"},
		{``, `^(k8s.io/kubernetes|github.com/google/cadvisor)`, "kernlet is an independent implementation"},
		{``, `^k8s.io/client-go/(kubernetes|informers)`, "the full clientset costs 16 MiB"},
	}
	allowed := map[[2]string]bool{{"core/worker", "core/podspec"}: true, {"core/agent", "core/config"}: true}
	for _, system := range []string{"linux", "windows"} {
		list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...")
		list.Env = append(os.Environ(), "GOOS="+system)
		out, err := list.Output()
		if err != nil || !strings.Contains(string(out), module+"core/worker ") {
			t.Fatalf("go list: %v", err)
		}
		for _, rule := range rules {
			from, to := regexp.MustCompile(rule.from), regexp.MustCompile(rule.to)
			for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
				names := strings.Fields(line)
				for _, dependency := range names[1:] {
					if from.MatchString(names[0]) && to.MatchString(dependency) && !allowed[[2]string{names[0], dependency}] {
						t.Errorf("on %s, %s links %s: %s", system, names[0], dependency, rule.why)
					}
				}
			}
		}
	}
}
