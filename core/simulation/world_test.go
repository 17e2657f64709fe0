package simulation

import (
	"errors"
	"fmt"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/internal/cluster/kube"
)

// world is everything outside the agent. It outlives each agent.
type world struct {
	randomness
	dir   string
	trace func(format string, args ...any)

	mu     sync.Mutex
	faulty bool
	// instant is for measuring costs: nothing takes time.
	instant                          bool
	runtimeHost, apiHost, pluginHost process
	// network is not ready for new sandboxes until it thaws.
	network process
	broken  []error
	agent   *agent

	sandboxes  map[string]*sandbox
	containers map[string]*container
	// byPod holds them again, so that no call costs more on a full node.
	byPod  map[types.UID]*podObjects
	images map[string]bool
	serial int
	stream chan event

	stored  map[string]*v1.Pod // the API server's pods, by name
	version int
	watch   chan change
	refused map[types.UID]bool // whether the last status written was invalid
	static  map[string]*v1.Pod // the manifest folder

	api *kube.Client // for all objects but pods

	disk     disk
	strays   map[string]bool    // files that may stay
	unmarked map[types.UID]bool // pods whose marks may be wrong
	unsized  map[types.UID]bool // pods whose record of sizes was lost
	// volumes has each pod's mounted folders.
	volumes map[types.UID]map[string]bool
	// claims has those that are yet to be unprepared, and says whether they work. None does after a reboot.
	claims map[string]bool
	// runs counts each container's starts. ended holds the pods that have had cause to stop, and done those written as
	// terminal.
	runs        map[string]int
	ended, done map[types.UID]bool
	edited      map[types.UID]bool
	// rounds has the latest round of restarts that an exit has asked for.
	rounds map[types.UID]int
}

type podObjects struct {
	sandboxes  map[string]*sandbox
	containers map[string]*container
}

// of returns what a pod has in the runtime, or with no UID all that is there.
func (w *world) of(uid types.UID) *podObjects {
	if uid == "" {
		return &podObjects{w.sandboxes, w.containers}
	}
	if w.byPod[uid] == nil {
		w.byPod[uid] = &podObjects{map[string]*sandbox{}, map[string]*container{}}
	}
	return w.byPod[uid]
}

func newWorld(seed uint64, dir string, trace func(string, ...any)) *world {
	w := &world{
		randomness: newRandomness(seed), dir: dir, trace: trace, faulty: true, byPod: map[types.UID]*podObjects{},
		sandboxes: map[string]*sandbox{}, containers: map[string]*container{},
		stored: map[string]*v1.Pod{}, static: map[string]*v1.Pod{},
		volumes: map[types.UID]map[string]bool{}, claims: map[string]bool{},
		runs: map[string]int{}, images: map[string]bool{}, rounds: map[types.UID]int{},
		disk:   disk{synced: map[string]string{}, lost: map[string]bool{}},
		strays: map[string]bool{}, unmarked: map[types.UID]bool{}, unsized: map[types.UID]bool{},
		ended: map[types.UID]bool{}, done: map[types.UID]bool{}, edited: map[types.UID]bool{}, refused: map[types.UID]bool{},
	}
	w.api = w.newClient()
	w.flush()
	return w
}

func (w *world) locked(act func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	act()
}

// require notes a broken promise. The lock is held.
func (w *world) require(holds bool, format string, args ...any) {
	if !holds {
		w.broken = append(w.broken, fmt.Errorf(format, args...))
		w.trace("BROKEN: "+format, args...)
	}
}

func (w *world) err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return errors.Join(w.broken...)
}
