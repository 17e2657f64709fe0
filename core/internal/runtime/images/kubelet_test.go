package images

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kernlet/kernlet/core/internal/sys/kubeletstate"
)

func TestAPrivateImageStaysPrivateUnderEitherAgent(t *testing.T) {
	onNode(t, "there and back", func(t *testing.T, n *node) {
		kubelet := kubeletstate.Root(t.TempDir())
		n.pull(private, secret("owner", "right"))
		n.pull(public)
		synctest.Wait()
		if err := n.puller.options.Records.HandBack(kubelet, slices.Collect(maps.Values(n.images))); err != nil {
			t.Fatal(err)
		}
		theirs, _ := kubelet.PulledImages()
		access := theirs[fmt.Sprintf("%x", sha256.Sum256([]byte(private)))].Content.CredentialMapping
		if len(theirs) != 1 || fmt.Sprint(access) != "map[a.io/private:{[{owner team login }] [] false}]" {
			t.Errorf("the kubelet gets %v", theirs)
		}
		n.dir = t.TempDir()
		n.restart()
		if err := n.puller.options.Records.Inherit(kubelet); err != nil {
			t.Fatal(err)
		}
		if n.allows(private) || n.allows(private, secret("other", "wrong")) || !n.allows(private, secret("owner", "new")) ||
			!n.allows(public) || !n.allows(preloaded) {
			t.Error("access has changed")
		}
		n.puller.options.Records.Prune(nil, time.Now().Add(time.Second))
		if theirs, _ = kubelet.PulledImages(); len(theirs) > 0 {
			t.Errorf("records have outlasted their images: %v", theirs)
		}
	})
}

func TestTheNewerRecordCounts(t *testing.T) {
	for year, open := range map[int]bool{1990: true, 2190: false} {
		onNode(t, fmt.Sprint(year), func(t *testing.T, n *node) {
			root, written := t.TempDir(), time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)
			n.pull(public)
			n.restart()
			err := errors.Join(kubeletstate.Root(root).WritePulledImage(public, nil),
				os.Chtimes(filepath.Join(root, "image_manager/pulled/sha256-"+kubeletstate.ImageHash(public)), written, written),
				n.puller.options.Records.Inherit(kubeletstate.Root(root)))
			if err != nil || n.allows(public) != open {
				t.Errorf("want open: %v; %v", open, err)
			}
		})
	}
}

func TestTheKubeletsRecordsOfPulls(t *testing.T) {
	for name, tc := range map[string]struct {
		dir, text string
		open      bool
	}{
		"public":  {"pulled", `{"credentialMapping": {"a.io/preloaded": {"nodePodsAccessible": true}}}`, true},
		"unknown": {"pulled", `{"imageRef": "` + preloaded + `"}`, false},
		"damaged": {"pulled", `{"credentialMapping": {"a": {"nodePodsAccessible": true}, "b": 1}}`, false},
		"cut off": {"pulling", `{"image": "` + preloaded + `"}`, false},
	} {
		onNode(t, name, func(t *testing.T, n *node) {
			root := t.TempDir()
			path := filepath.Join(root, "image_manager", tc.dir, fmt.Sprintf("sha256-%x", sha256.Sum256([]byte(preloaded))))
			err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(tc.text), 0o600),
				n.puller.options.Records.Inherit(kubeletstate.Root(root)))
			if err != nil || n.allows(preloaded) != tc.open {
				t.Errorf("want open: %v; %v", tc.open, err)
			}
		})
	}
}
