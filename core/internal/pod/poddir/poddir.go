// Package poddir keeps each pod's folder and log folder. Volumes inside the first are the populators'.
package poddir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/internal/sys/checkpoint"
	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

// Layout says where pods' files go.
type Layout struct {
	// Pods has a folder for each pod, Logs a log folder for each, and Links a link to each container's log.
	Pods, Logs, Links string
	// Disk may be nil.
	Disk checkpoint.Disk
}

const maxFileName = 255

// record says whose a folder is.
type record struct {
	Source    podspec.Source `json:"source"`
	Namespace string         `json:"namespace"`
	Name      string         `json:"name"`
}

// Dir returns a pod's folder.
func (l Layout) Dir(uid types.UID) string { return filepath.Join(l.Pods, string(uid)) }

// LogDir returns a pod's log folder.
func (l Layout) LogDir(pod *v1.Pod) string {
	suffix := "_" + string(pod.UID)
	return filepath.Join(l.Logs, cut(pod.Namespace+"_"+pod.Name, maxFileName-len(suffix))+suffix)
}

func cut(text string, length int) string { return text[:min(len(text), length)] }

// Create makes a pod's folders. One that loses its record merely waits for all sources before it is cleaned up.
func (l Layout) Create(pod *v1.Pod) error {
	// No later agent would find a log folder that has no pod's folder.
	if err := l.Disk.MkdirAll(l.Dir(pod.UID), 0o750); err != nil {
		return err
	}
	if err := l.Disk.MkdirAll(l.LogDir(pod), 0o755); err != nil {
		return err
	}
	if own := (record{podspec.SourceOf(pod), pod.Namespace, pod.Name}); load[record](l, pod.UID, recordName) != own {
		return saveUnsynced(l, pod.UID, recordName, own)
	}
	return nil
}

// List returns the pods that have a folder.
func (l Layout) List() ([]worker.FoundPod, error) {
	entries, err := os.ReadDir(l.Pods)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var pods []worker.FoundPod
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != "lost+found" {
			uid := types.UID(entry.Name())
			stored := load[record](l, uid, recordName)
			pods = append(pods, worker.FoundPod{
				UID: uid, Source: stored.Source, Namespace: stored.Namespace, Name: stored.Name,
				Pod: cmp.Or(l.static(uid), l.Remembered(uid).Pod),
			})
		}
	}
	return pods, nil
}

// Remove deletes a pod's logs and folder, after its volumes have been torn down. What is left of those is no plugin's.
// While any of it is mounted, all of it stays: the files beside a mount may say how to undo it.
func (l Layout) Remove(pod *v1.Pod) error {
	if !podspec.IsSafeUID(pod.UID) {
		// Such a pod was started by someone else, and has no files here.
		return nil
	}
	if err := l.RemoveLogs(pod); err != nil {
		return err
	}
	dir := l.Dir(pod.UID)
	var left []string
	for _, name := range []string{"volumes", "volume-subpaths", "volumeDevices"} {
		if path := filepath.Join(dir, name); l.remove(path, false) != nil {
			left = append(left, path)
		}
	}
	for _, path := range left {
		if err := checkUnmounted(path); err != nil {
			return fmt.Errorf("a volume is left, so the pod's folder stays: %w", err)
		}
	}
	return l.remove(dir, true)
}

func (l Layout) write(path string, data []byte) error {
	return l.Disk.Do(checkpoint.OpWrite, path, func() error { return os.WriteFile(path, data, 0o600) })
}

func (l Layout) remove(path string, filesToo bool) error {
	return l.Disk.Do(checkpoint.OpRemove, path, func() error { return remove(path, filesToo) })
}

// remove deletes as much of a tree as it can, without crossing a mount. It descends only into a folder whose removal
// failed for being not empty; a mount point fails as busy instead, even a bind mount from the same device.
func remove(path string, filesToo bool) error {
	info, err := os.Lstat(path)
	if err == nil && !info.IsDir() && !filesToo {
		return fmt.Errorf("%s is a volume's file", path)
	}
	if err == nil {
		err = os.Remove(path)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		err = cmp.Or(err, remove(filepath.Join(path, entry.Name()), filesToo))
	}
	if err != nil {
		return err
	}
	return os.Remove(path)
}

// RemoveLogs deletes a pod's logs, and the links to them.
func (l Layout) RemoveLogs(pod *v1.Pod) error {
	var errs []error
	suffix := "_" + string(pod.UID)
	links, _ := os.ReadDir(l.Links)
	for _, link := range links {
		path := filepath.Join(l.Links, link.Name())
		if !strings.HasPrefix(link.Name(), cut(pod.Name, maxFileName-len(".log"))) {
			continue
		}
		if target, err := os.Readlink(path); err == nil && strings.HasSuffix(filepath.Dir(filepath.Dir(target)), suffix) {
			errs = append(errs, l.remove(path, true))
		}
	}
	// An orphan's name may be unknown or untrustworthy, so its folder is found by its UID.
	dirs, _ := os.ReadDir(l.Logs)
	for _, dir := range dirs {
		if strings.HasSuffix(dir.Name(), suffix) {
			errs = append(errs, l.remove(filepath.Join(l.Logs, dir.Name()), true))
		}
	}
	return errors.Join(errs...)
}
