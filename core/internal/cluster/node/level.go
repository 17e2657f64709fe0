package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// Level is the release of Kubernetes that the node says it is, as its minor version. Zero is unknown.
type Level int

// The levels that kernlet implements.
const (
	OldestLevel Level = 34
	NewestLevel Level = 37
)

// ParseLevel reads one such as 1.35. Any other text gives zero.
func ParseLevel(text string) (level Level) {
	_, _ = fmt.Sscanf(text, "1.%d", &level)
	return level
}

func (l Level) String() string { return fmt.Sprintf("1.%d", int(l)) }

// Version is the kubelet version of a release of kernlet at this level.
func (l Level) Version(release string) string { return "v" + l.String() + ".0+kernlet." + release }

// chooseLevel never goes above the control plane's, and so stays at the oldest until that is known.
func chooseLevel(configured, controlPlane Level, standalone bool) Level {
	if standalone {
		return cmp.Or(configured, OldestLevel)
	}
	return min(cmp.Or(configured, NewestLevel), cmp.Or(controlPlane, OldestLevel))
}

// Level returns the node's level now.
func (m *Manager) Level() Level {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.facts.level
}

// reconnected has the level read again, since an upgrade of the control plane breaks every connection to it.
func (m *Manager) reconnected() {
	m.levelKnown.Store(false)
	m.statusDue.Notify()
}

// readLevel asks the API server unless it has been asked on this connection. It fails only if there is no answer at
// all: one that is of no use must not keep the node's status from being written.
func (m *Manager) readLevel(ctx context.Context) error {
	if m.levelKnown.Swap(true) {
		return nil
	}
	minor, err := m.options.Client.MinorVersion(ctx)
	if err != nil {
		m.levelKnown.Store(false)
		if _, unanswered := errors.AsType[*url.Error](err); unanswered {
			return err
		}
		m.keepStoredLevel()
		m.warnOfLevel.Do(func() {
			m.options.Log.Warn("could not read the control plane's version; the node keeps its level", "error", err)
		})
		return nil
	}
	level, changed := chooseLevel(m.options.Level, Level(minor), false), false
	m.update(func(f *facts) bool {
		changed, f.level = f.level != level, level
		return changed
	})
	switch {
	case changed && level < OldestLevel:
		m.options.Log.Warn("the control plane is older than kernlet supports", "version", level, "oldest", OldestLevel)
	case changed:
		m.options.Log.Info("the node's Kubernetes level has changed", "level", level, "control_plane", Level(minor))
	}
	return nil
}

// keepStoredLevel is for an agent that has restarted, and so has only the Node to tell it of the control plane.
func (m *Manager) keepStoredLevel() {
	m.update(func(f *facts) bool {
		was := f.level
		if m.stored != nil {
			reported := ParseLevel(strings.TrimPrefix(m.stored.Status.NodeInfo.KubeletVersion, "v"))
			f.level = max(was, chooseLevel(m.options.Level, reported, false))
		}
		return f.level != was
	})
}
