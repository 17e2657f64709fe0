package takeover

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKernletCommand(t *testing.T) {
	const own = `"@/opt/my %%bin/kernlet" kubelet`
	for name, c := range map[string]struct{ unit, want string }{
		"a drop-in has the last word": {
			"[Service]\nExecStart=/usr/bin/kubelet\n\n# 10-kubeadm.conf\n[Service]\nExecStart=\n" +
				"ExecStart=/usr/bin/kubelet $KUBELET_CONFIG_ARGS ${EXTRA}\n",
			own + " $KUBELET_CONFIG_ARGS ${EXTRA}",
		},
		"continued lines": {
			"[Service]\nExecStart=/usr/local/bin/kubelet \\\n  --v=2 \\\n  \"--node-labels=a=b c\"\nRestart=always\n",
			own + " \\\n  --v=2 \\\n  \"--node-labels=a=b c\"",
		},
		"no arguments":        {"[Service]\r\nExecStart=kubelet\r\n", own},
		"an earlier takeover": {"[Service]\nExecStart=\"@/usr/bin/kernlet\" kubelet $ARGS\n", own + " $ARGS"},
		"a wrapper":           {"[Service]\nExecStart=/bin/sh -c 'exec /usr/bin/kubelet'\n", ""},
		"no command":          {"[Unit]\nDescription=kubelet\n", ""},
	} {
		got, err := kernletCommand([]byte(c.unit), "/opt/my %bin/kernlet")
		if got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestRecordedUnit(t *testing.T) {
	dir := t.TempDir()
	if _, err := recordedUnit(dir); !errors.Is(err, ErrNotTakenOver) {
		t.Fatal(err)
	}
	golden, err := os.ReadFile("testdata/drop-in.v1.conf")
	path := filepath.Join(dir, "k8s-kubelet.service.d", dropInName)
	if err := errors.Join(err, replaceFile(path, golden, 0o644)); err != nil {
		t.Fatal(err)
	}
	want := Node{
		RootDir: "/var/lib/kubelet", RuntimeEndpoint: "unix:///run/containerd/containerd.sock",
		Healthz: "http://127.0.0.1:10248/healthz",
	}
	service, err := recordedUnit(dir)
	if err != nil || service.String() != "k8s-kubelet.service" || service.Node() != want || service.RollingBack() {
		t.Fatalf("got %+v, %v", service, err)
	}
	if err := replaceFile(path, []byte("[Service]\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := recordedUnit(dir); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("an edited drop-in gives %v", err)
	}
}
