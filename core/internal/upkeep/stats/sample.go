package stats

import (
	"sync"
	"sync/atomic"
	"time"
)

// sampleLifetime is how long scrapes share their readings. It is well below any scraper's interval, so that none sees
// a reading twice.
const sampleLifetime = 2 * time.Second

// sample reads each thing when it is first asked for, and keeps it. Its zero value is ready for use.
type sample struct {
	begun time.Time
	// cgroups and interfaces are by cgroup, and containerCgroups by container ID.
	cgroups          readings[Usage]
	interfaces       readings[[]Interface]
	containerCgroups readings[string]
	listing          atomic.Pointer[listing]
}

// scrapeSample returns the sample that scrapes share at this moment.
func (m *Meter) scrapeSample() *sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.shared == nil || time.Since(m.shared.begun) >= sampleLifetime {
		m.shared = &sample{begun: time.Now()}
	}
	return m.shared
}

func (s *sample) node() (Usage, error) {
	return s.cgroups.once("/", func() (Usage, error) { return readNode(true) })
}

func (s *sample) cgroup(name string) (Usage, error) {
	return s.cgroups.once(name, func() (Usage, error) { return readCgroup(name, true) })
}

func (s *sample) podInterfaces(cgroup string) []Interface {
	interfaces, _ := s.interfaces.once(cgroup, func() ([]Interface, error) { return podInterfaces(cgroup) })
	return interfaces
}

func (s *sample) containerCgroup(podCgroup, id string) string {
	name, _ := s.containerCgroups.once(id, func() (string, error) { return childCgroup(podCgroup, id) })
	return name
}

// readings keeps no failure, since what is missing may be about to start.
type readings[T any] struct{ values sync.Map }

// once holds no lock while it reads, so that a scrape which is stuck delays no other.
func (r *readings[T]) once(key string, read func() (T, error)) (T, error) {
	if value, known := r.values.Load(key); known {
		return value.(T), nil
	}
	value, err := read()
	if err == nil {
		r.values.Store(key, value)
	}
	return value, err
}
