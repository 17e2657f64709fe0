package poddir

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/internal/sys/checkpoint"
)

// maxMessage bounds one termination message.
const maxMessage = 4096

func (l Layout) messagePath(uid types.UID, container string, attempt uint32) string {
	return filepath.Join(l.Dir(uid), "containers", container, strconv.FormatUint(uint64(attempt), 10))
}

// CreateMessageFile makes the file in which a container can leave its termination message, whatever its user.
func (l Layout) CreateMessageFile(uid types.UID, container string, attempt uint32) (string, error) {
	path := l.messagePath(uid, container, attempt)
	if err := l.Disk.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return "", err
	}
	if err := l.write(path, nil); err != nil {
		return "", err
	}
	return path, os.Chmod(path, 0o666)
}

// Message returns the end of what a container left in its message file. The kubelet gives that file a random name, so
// it is looked for among the sources of the container's mounts.
func (l Layout) Message(uid types.UID, container string, attempt uint32, mounted ...string) string {
	path := l.messagePath(uid, container, attempt)
	for _, source := range mounted {
		if filepath.Dir(source) == filepath.Dir(path) {
			path = source
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	// This fails, and stays at the start, if the file is shorter.
	_, _ = file.Seek(-maxMessage, io.SeekEnd)
	message, _ := io.ReadAll(io.LimitReader(file, maxMessage))
	return string(message)
}

func (l Layout) link(pod *v1.Pod, container, id string) string {
	const extension = ".log"
	return filepath.Join(l.Links,
		cut(pod.Name+"_"+pod.Namespace+"_"+container+"-"+id, maxFileName-len(extension))+extension)
}

// CreateLogDir makes the folder for a container's logs.
func (l Layout) CreateLogDir(pod *v1.Pod, container string) error {
	return l.Disk.MkdirAll(filepath.Join(l.LogDir(pod), container), 0o755)
}

// HasLogDir says whether CreateLogDir has been called for a container.
func (l Layout) HasLogDir(pod *v1.Pod, container string) bool {
	_, err := os.Stat(filepath.Join(l.LogDir(pod), container))
	return err == nil
}

// LinkLog shows a container's log, whose name is below its pod's log folder, to log shippers.
func (l Layout) LinkLog(pod *v1.Pod, container, id, logName string) error {
	if err := l.Disk.MkdirAll(l.Links, 0o755); err != nil {
		return err
	}
	own, target := l.link(pod, container, id), filepath.Join(l.LogDir(pod), logName)
	err := l.Disk.Do(checkpoint.OpCreate, own, func() error { return os.Symlink(target, own) })
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// RemoveOtherLinks deletes the links to a container's log that bear another ID. A runtime may remove a container whose
// start failed, and with it the only record of its link. This reads all of the node's links.
func (l Layout) RemoveOtherLinks(pod *v1.Pod, container, id, logName string) error {
	own, target := l.link(pod, container, id), filepath.Join(l.LogDir(pod), logName)
	prefix := strings.TrimSuffix(filepath.Base(l.link(pod, container, "")), ".log")
	links, _ := os.ReadDir(l.Links)
	var errs []error
	for _, link := range links {
		if !strings.HasPrefix(link.Name(), prefix) || link.Name() == filepath.Base(own) {
			continue
		}
		path := filepath.Join(l.Links, link.Name())
		if leadsTo, _ := os.Readlink(path); leadsTo == target {
			errs = append(errs, l.remove(path, true))
		}
	}
	return errors.Join(errs...)
}

// HasLinkedLog says whether a container's start has been begun: its link is made just before the call,
// and containerd makes the log that it leads to before the process.
func (l Layout) HasLinkedLog(pod *v1.Pod, container, id string) bool {
	_, err := os.Stat(l.link(pod, container, id))
	return err == nil
}

// RemoveContainer deletes the files of one run of a container, its rotated logs included.
func (l Layout) RemoveContainer(pod *v1.Pod, container, id string, attempt uint32, logName string) error {
	errs := []error{l.remove(l.link(pod, container, id), true), l.remove(l.messagePath(pod.UID, container, attempt), true)}
	for _, mark := range allMarks() {
		errs = append(errs, l.SetMark(pod.UID, container, id, mark, false))
	}
	dir, name := filepath.Split(filepath.Join(l.LogDir(pod), logName))
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), name) {
			errs = append(errs, l.remove(filepath.Join(dir, entry.Name()), true))
		}
	}
	return errors.Join(errs...)
}
