package poddir

import (
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/worker"
)

// Mark is a fact about one run of a container that the runtime does not record, stored as an empty file for the next
// agent. It is not synced, since a machine that loses it has lost its running containers too.
type Mark string

// The marks. Their values are part of the files' names.
const (
	PostStartPending Mark = "poststart"
	Started          Mark = "started"
	Ready            Mark = "ready"
	Outdated         Mark = "outdated"
	Failed           Mark = "failed"
	Updated          Mark = "updated"
	OOMKilled        Mark = "oomkilled"
)

func allMarks() []Mark {
	return []Mark{PostStartPending, Started, Ready, Outdated, Failed, Updated, OOMKilled}
}

func (l Layout) markPath(uid types.UID, container, id string, mark Mark) string {
	return filepath.Join(l.Dir(uid), "containers", container, id+"."+string(mark))
}

// SetMark makes or removes a mark.
func (l Layout) SetMark(uid types.UID, container, id string, mark Mark, holds bool) error {
	path := l.markPath(uid, container, id, mark)
	if !holds {
		return l.remove(path, true)
	}
	if err := l.Disk.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return l.write(path, nil)
}

// Marks reads a container's marks.
func (l Layout) Marks(uid types.UID, container, id string) worker.Marks {
	has := func(mark Mark) bool {
		_, err := os.Lstat(l.markPath(uid, container, id, mark))
		return err == nil
	}
	return worker.Marks{
		PostStartPending: has(PostStartPending), Started: has(Started), Ready: has(Ready),
		Outdated: has(Outdated), Failed: has(Failed), Updated: has(Updated), OOMKilled: has(OOMKilled),
	}
}
