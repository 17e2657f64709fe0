package admit

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

// allocations is the account of the pods that hold room on the node.
type allocations struct {
	allocatable func() v1.ResourceList
	preempt     func(victim *v1.Pod)

	mu   sync.Mutex
	pods map[types.UID]*allocation // from Reserve or Restore until Release
	// used and ports sum up pods, so that admitting a pod costs the same on a full node as on an empty one.
	used  amounts
	ports map[int32]map[types.UID]*allocation
	// resizes are those that have not been granted, in their order.
	resizes []*allocation
	// changed tells that room may have come free.
	changed notify.Broadcast
}

type allocation struct {
	pod     *v1.Pod
	amounts amounts
	ports   []v1.ContainerPort
	leaving bool // set by Leaving, or when it is chosen for preemption
}

func newAllocation(pod *v1.Pod) *allocation {
	return &allocation{pod: pod, amounts: amountsOf(pod), ports: hostPorts(pod)}
}

// newAllocations returns an empty account. preempt begins a pod's eviction, and does not wait for it.
func newAllocations(allocatable func() v1.ResourceList, preempt func(victim *v1.Pod)) *allocations {
	return &allocations{
		allocatable: allocatable, preempt: preempt,
		pods: map[types.UID]*allocation{}, used: amounts{}, ports: map[int32]map[types.UID]*allocation{},
	}
}

func (a *allocations) put(h *allocation) {
	a.drop(h.pod.UID)
	a.pods[h.pod.UID] = h
	a.used.add(h.amounts, 1)
	for _, port := range h.ports {
		if a.ports[port.HostPort] == nil {
			a.ports[port.HostPort] = map[types.UID]*allocation{}
		}
		a.ports[port.HostPort][h.pod.UID] = h
	}
}

func (a *allocations) drop(uid types.UID) {
	h := a.pods[uid]
	if h == nil {
		return
	}
	delete(a.pods, uid)
	a.used.add(h.amounts, -1)
	for _, port := range h.ports {
		if delete(a.ports[port.HostPort], uid); len(a.ports[port.HostPort]) == 0 {
			delete(a.ports, port.HostPort)
		}
	}
	a.changed.Notify()
}

// NodeChanged has waiting pods look at the node's allocatable resources again.
func (a *allocations) NodeChanged() { a.changed.Notify() }

// Restore gives a pod its room unasked, because the node took it before the agent restarted.
func (a *allocations) Restore(pod *v1.Pod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.put(newAllocation(pod))
}

// Leaving notes that a pod's room will soon be free, so that others wait for it and are not refused.
func (a *allocations) Leaving(uid types.UID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if h := a.pods[uid]; h != nil {
		h.leaving = true
	}
}

// Release frees a pod's room.
func (a *allocations) Release(uid types.UID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.drop(uid)
}

func (a *allocations) holds(uid types.UID) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.pods[uid] != nil
}

// fits says whether there is room for a pod beside all that hold some.
func (a *allocations) fits(pod *v1.Pod) bool {
	wanted, allocatable := newAllocation(pod), amountsIn(a.allocatable())
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.portConflict(wanted) == nil && len(shortfall(wanted.amounts, a.used, allocatable)) == 0
}

// Len counts the pods that hold room.
func (a *allocations) Len() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.pods)
}

// decision is the outcome of one look at the allocations. With no field set, the room was granted.
type decision struct {
	refusal *worker.Termination
	wait    *worker.Failure
	victims []*v1.Pod
}

func (a *allocations) await(
	ctx context.Context, waiting func(worker.Failure), decide func(allocatable amounts) decision,
) (*worker.Termination, error) {
	var d decision
	err := a.changed.Await(ctx, func() bool {
		allocatable := amountsIn(a.allocatable())
		a.mu.Lock()
		d = decide(allocatable)
		a.mu.Unlock()
		for _, victim := range d.victims {
			a.preempt(victim)
		}
		if d.wait != nil {
			waiting(*d.wait)
		}
		return d.wait == nil
	})
	return d.refusal, err
}

// Reserve sets room and host ports aside for a new pod, or says why not. It waits for pods that are
// on their way out, and makes others leave for a critical one.
func (a *allocations) Reserve(
	ctx context.Context, pod *v1.Pod, waiting func(worker.Failure),
) (*worker.Termination, error) {
	wanted := newAllocation(pod)
	return a.await(ctx, waiting, func(allocatable amounts) decision {
		a.drop(pod.UID)
		holder := a.portConflict(wanted)
		if holder != nil && !holder.leaving {
			return decision{refusal: Refuse("NodePorts",
				"Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports")}
		}
		lack := shortfall(wanted.amounts, a.used, allocatable)
		if len(lack) == 0 && holder == nil {
			a.put(wanted)
			return decision{}
		}
		d := decision{
			wait: &worker.Failure{
				Reason: "WaitingForRoom", Message: "pods that hold the resources or host ports that it needs are still stopping",
			},
		}
		if lack = a.withoutLeaving(lack); len(lack) == 0 {
			return d
		}
		victims := a.victims(pod, lack)
		if len(victims) == 0 {
			name := lack.first()
			return decision{refusal: Refuse("OutOf"+string(name),
				"Node didn't have enough resource: "+describe(name, wanted, a.used, allocatable))}
		}
		for _, victim := range victims {
			victim.leaving, d.victims = true, append(d.victims, victim.pod)
		}
		return d
	})
}

func describe(name v1.ResourceName, wanted *allocation, used, allocatable amounts) string {
	return fmt.Sprintf("%s, requested: %d, used: %d, capacity: %d", name,
		wanted.amounts[name], used[name], allocatable[name])
}

// Resize changes a pod's room, and waits for as long as there is not enough.
func (a *allocations) Resize(ctx context.Context, pod *v1.Pod, waiting func(worker.Failure)) error {
	wanted := newAllocation(pod)
	defer a.queueResize(wanted)()
	_, err := a.await(ctx, waiting, func(allocatable amounts) decision {
		growth, others := a.growth(wanted)
		if lack := shortfall(growth, nil, allocatable); len(lack) > 0 {
			name := lack.first()
			return decision{wait: &worker.Failure{Reason: v1.PodReasonInfeasible, Message: fmt.Sprintf(
				"Node didn't have enough capacity: %s, requested: %d, capacity: %d", name, growth[name], allocatable[name])}}
		}
		if lack := shortfall(growth, others, allocatable); len(lack) > 0 {
			return decision{wait: &worker.Failure{
				Reason:  v1.PodReasonDeferred,
				Message: "Node didn't have enough resource: " + describe(lack.first(), wanted, others, allocatable),
			}}
		}
		if len(growth) > 0 && a.outranked(wanted, allocatable) {
			return decision{wait: &worker.Failure{Reason: v1.PodReasonDeferred, Message: "Another pod's resize comes first"}}
		}
		wanted.leaving = cmp.Or(a.pods[pod.UID], &allocation{}).leaving
		a.put(wanted)
		return decision{}
	})
	return err
}

func (a *allocations) withoutLeaving(lack amounts) amounts {
	for _, h := range a.pods {
		if h.leaving {
			lack = lack.less(h.amounts)
		}
	}
	return lack
}

// portConflict returns a pod that holds a host port that another wants, one that is staying if there is any.
func (a *allocations) portConflict(wanted *allocation) (holder *allocation) {
	for _, port := range wanted.ports {
		for _, other := range a.ports[port.HostPort] {
			for _, held := range other.ports {
				if portsOverlap(port, held) && (holder == nil || holder.leaving) {
					holder = other
				}
			}
		}
	}
	return holder
}

func hostPorts(pod *v1.Pod) []v1.ContainerPort {
	var ports []v1.ContainerPort
	for _, c := range podspec.Containers(pod) {
		for _, port := range c.Ports {
			if port.HostPort > 0 && c.Role != podspec.Init {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

func portsOverlap(a, b v1.ContainerPort) bool {
	wildcard := func(ip string) bool { return ip == "" || ip == "0.0.0.0" }
	return a.HostPort == b.HostPort && a.Protocol == b.Protocol &&
		(a.HostIP == b.HostIP || wildcard(a.HostIP) || wildcard(b.HostIP))
}

// RefusalPrefix begins the message of a pod that was not admitted.
const RefusalPrefix = "Pod was rejected: "

// Refuse words a refusal.
func Refuse(reason, message string) *worker.Termination {
	return &worker.Termination{Reason: reason, Message: RefusalPrefix + message}
}
