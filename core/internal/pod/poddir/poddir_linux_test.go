package poddir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kernlet/kernlet/core/worker"
)

func created(t *testing.T, name string) (Layout, *v1.Pod) {
	t.Helper()
	l, pod := withFolders(t, name)
	_, err := l.CreateMessageFile("u", "c", 0)
	must(t, err, l.CreateLogDir(pod, "c"), l.LinkLog(pod, "c", "id", "c/0.log"))
	return l, pod
}

func TestAStartCountsAsBegunOnceItsLogExists(t *testing.T) {
	l, pod := created(t, "web")
	before := l.HasLinkedLog(pod, "c", "id")
	if err := os.WriteFile(filepath.Join(l.LogDir(pod), "c", "0.log"), nil, 0o600); err != nil ||
		before || !l.HasLinkedLog(pod, "c", "id") {
		t.Errorf("before the log it counted as %v; %v", before, err)
	}
}

func TestRemoveTakesLeftoversAndFollowsNoLink(t *testing.T) {
	l, _ := created(t, strings.Repeat("n", 253))
	volume, outside := filepath.Join(l.Dir("u"), "volumes", "kubernetes.io~csi", "v"), t.TempDir()
	data := filepath.Join(outside, "data")
	must(t, os.MkdirAll(filepath.Join(volume, "mount"), 0o700), os.WriteFile(data, nil, 0o600),
		os.WriteFile(filepath.Join(volume, "vol_data.json"), nil, 0o600),
		os.Symlink(outside, filepath.Join(l.Dir("u"), "volumeDevices")))
	must(t, l.Remove(&v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "u"}}))
	if err := errors.Join(os.Remove(data), os.Remove(l.Pods), os.Remove(l.Logs), os.Remove(l.Links)); err != nil {
		t.Errorf("the data should have stayed, and nothing else: %v", err)
	}
}

func TestAMountIsFoundInTheKernelsTable(t *testing.T) {
	const table = "36 35 98:0 / /my\\040root/u/volumes/v/mount rw - ext4 /dev/sda rw\n"
	for path, mounted := range map[string]bool{
		"/my root/u/volumes": true, "/my root/u/volumes/v/mount": true, "/my root/u/volume": false,
	} {
		if err := findMount(table, path); (err != nil) != mounted {
			t.Errorf("%s: got %v", path, err)
		}
	}
	if checkUnmounted("/proc") == nil {
		t.Error("/proc counts as unmounted")
	}
}

func TestAFailedStartLeavesNoLink(t *testing.T) {
	l, pod := created(t, "web")
	must(t, l.LinkLog(pod, "c", "retry", "c/0.log"), l.LinkLog(pod, "c", "restart", "c/1.log"),
		l.RemoveOtherLinks(pod, "c", "retry", "c/0.log"))
	if links, _ := os.ReadDir(l.Links); len(links) != 2 || links[1].Name() != "web_ns_c-retry.log" {
		t.Errorf("got %v", links)
	}
}

func TestNoValueAddsALineToHosts(t *testing.T) {
	pod := &v1.Pod{
		Spec: v1.PodSpec{
			Hostname: "h", HostAliases: []v1.HostAlias{{IP: "192.0.2.1", Hostnames: []string{"a\n192.0.2.2 b"}}},
		},
	}
	if _, err := Hosts(pod, nil, "", nil); err == nil {
		t.Error("an alias got through")
	}
	if _, err := Hosts(&v1.Pod{Spec: v1.PodSpec{Hostname: "h"}}, []string{"192.0.2.1 #"}, "", nil); err == nil {
		t.Error("a runtime's address got through")
	}
}

func TestStoredMarks(t *testing.T) {
	l, pod := created(t, "web")
	for _, name := range []string{"id.poststart", "id.started", "id.ready", "id.outdated", "id.failed", "id.updated"} {
		must(t, os.WriteFile(filepath.Join(l.Dir("u"), "containers", "c", name), nil, 0o600))
	}
	expect := func(id string, err error, want worker.Marks) {
		t.Helper()
		if got := l.Marks("u", "c", id); err != nil || got != want {
			t.Errorf("%s has %+v, want %+v; %v", id, got, want, err)
		}
	}
	expect("id", nil, worker.Marks{
		PostStartPending: true, Started: true, Ready: true, Outdated: true, Failed: true, Updated: true,
	})
	expect("id", l.SetMark("u", "c", "id", PostStartPending, false),
		worker.Marks{Started: true, Ready: true, Outdated: true, Failed: true, Updated: true})
	expect("next", l.SetMark("u", "c", "next", Ready, true), worker.Marks{Ready: true})
	must(t, os.WriteFile(filepath.Join(l.Dir("u"), "containers", "c", "hog.oomkilled"), nil, 0o600))
	expect("hog", nil, worker.Marks{OOMKilled: true})
	expect("hog", l.RemoveContainer(pod, "c", "hog", 1, "c/1.log"), worker.Marks{})
	expect("id", l.RemoveContainer(pod, "c", "id", 0, "c/0.log"), worker.Marks{})
}
