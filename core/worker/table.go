package worker

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/podspec"
)

// FoundPod is a pod of which something was found on the node: a sandbox, a folder, a mount or a claim.
type FoundPod struct {
	UID types.UID
	// The rest is empty where what was found does not record it.
	Source          podspec.Source
	Namespace, Name string
	// Pod is a static pod as it was defined when its run began, or another as it was last remembered.
	Pod *v1.Pod
}

type orderKind int

const (
	begin       orderKind = iota // start a worker
	beginOrphan                  // start a worker that only cleans up
	update
	remove
)

// order is what the table wants done to a worker.
type order struct {
	kind orderKind
	pod  *v1.Pod
}

// table decides which pods have a worker. It does no I/O.
//
// A pod is queued while an earlier run has its UID or, for static pods, its name.
type table struct {
	// reported has every configured source, and whether it has listed its pods.
	reported map[podspec.Source]bool
	runs     map[types.UID]*tableRun // from begin until forgotten
	names    map[string]int          // how many runs hold each static pod name
	queued   []*v1.Pod               // set adds to them, and forgotten begins those that are no longer blocked
	// unclaimed pods wait here for their source to say whether it wants them.
	unclaimed map[types.UID]FoundPod
}

type tableRun struct {
	pod     *v1.Pod
	removed bool
}

func newTable(sources []podspec.Source) *table {
	t := &table{
		reported: map[podspec.Source]bool{}, runs: map[types.UID]*tableRun{},
		names: map[string]int{}, unclaimed: map[types.UID]FoundPod{},
	}
	for _, source := range sources {
		t.reported[source] = false
	}
	return t
}

// reset takes all the pods of one source.
func (t *table) reset(source podspec.Source, pods []*v1.Pod) []order {
	listed := make(map[types.UID]bool, len(pods))
	for _, pod := range pods {
		listed[pod.UID] = true
		if ran := t.unclaimed[pod.UID].Pod; ran == nil || !podspec.IsStatic(ran) || podspec.SameDefinition(ran, pod) {
			delete(t.unclaimed, pod.UID)
		}
	}
	gone := func(pod *v1.Pod) bool { return podspec.SourceOf(pod) == source && !listed[pod.UID] }
	t.queued = slices.DeleteFunc(t.queued, gone)
	var orders []order
	for _, run := range t.runs {
		if gone(run.pod) {
			orders = append(orders, t.remove(source, run.pod.UID)...)
		}
	}
	// Orphans go first, so that a manifest that was edited while the agent was down waits for its old pod.
	t.reported[source] = true
	for _, found := range t.unclaimed {
		orders = append(orders, t.found(found)...)
	}
	for _, pod := range pods {
		orders = append(orders, t.set(pod)...)
	}
	return orders
}

// recall runs the pods that were remembered for this node, unless the API server has listed its own.
func (t *table) recall(node string) (orders []order) {
	for _, uid := range slices.Sorted(maps.Keys(t.unclaimed)) {
		pod := t.unclaimed[uid].Pod
		if pod != nil && podspec.SourceOf(pod) == podspec.API && pod.Spec.NodeName == node && !t.reported[podspec.API] {
			orders = append(orders, t.set(podspec.Recalled(pod))...)
		}
	}
	return orders
}

// set takes a pod that is new or has changed.
func (t *table) set(pod *v1.Pod) []order {
	if run := t.runs[pod.UID]; run != nil && !run.removed && podspec.SourceOf(run.pod) == podspec.SourceOf(pod) {
		run.pod = pod
		return []order{{update, pod}}
	}
	if i := t.queueIndex(podspec.SourceOf(pod), pod.UID); i >= 0 {
		t.queued[i] = pod
		return nil
	}
	if t.blocked(pod) {
		t.queued = append(t.queued, pod)
		return nil
	}
	return []order{t.begin(begin, pod)}
}

func (t *table) queueIndex(source podspec.Source, uid types.UID) int {
	return slices.IndexFunc(t.queued, func(pod *v1.Pod) bool { return pod.UID == uid && podspec.SourceOf(pod) == source })
}

func (t *table) remove(source podspec.Source, uid types.UID) []order {
	if i := t.queueIndex(source, uid); i >= 0 {
		t.queued = slices.Delete(t.queued, i, i+1)
	}
	run := t.runs[uid]
	if run == nil || run.removed || podspec.SourceOf(run.pod) != source {
		return nil
	}
	run.removed = true
	return []order{{remove, run.pod}}
}

// found takes a pod that is on the node, and has it cleaned up once its source is known not to want it.
func (t *table) found(found FoundPod) []order {
	if known, ok := t.unclaimed[found.UID]; ok && (found.Source == "" || known.Name != "") {
		known.Pod = cmp.Or(known.Pod, found.Pod)
		found = known
	}
	if t.runs[found.UID] != nil {
		return nil
	}
	if !t.heardFrom(found.Source) {
		t.unclaimed[found.UID] = found
		return nil
	}
	return []order{t.begin(beginOrphan, found.orphan())}
}

// orphan is the pod to end. It gets its hooks and grace period if they are on record.
func (f FoundPod) orphan() *v1.Pod {
	if f.Pod != nil {
		pod := *f.Pod
		pod.DeletionTimestamp = &metav1.Time{}
		return &pod
	}
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			UID: f.UID, Namespace: f.Namespace, Name: f.Name,
			Annotations: map[string]string{podspec.SourceAnnotation: string(f.Source)},
		},
		Spec: v1.PodSpec{TerminationGracePeriodSeconds: new(int64(1))},
	}
}

// heardFrom needs all sources for a found pod of unknown origin. One that is not configured is
// never heard from, so a slip in the config destroys no pod.
func (t *table) heardFrom(source podspec.Source) bool {
	if source != "" {
		return t.reported[source]
	}
	return len(t.reported) > 0 && t.allReported()
}

func (t *table) allReported() bool {
	return !slices.Contains(slices.Collect(maps.Values(t.reported)), false)
}

// forgotten takes the end of a worker, and begins whatever waited for it.
func (t *table) forgotten(uid types.UID) []order {
	if pod := t.runs[uid].pod; podspec.IsStatic(pod) {
		name := podspec.FullName(pod)
		if t.names[name]--; t.names[name] == 0 {
			delete(t.names, name)
		}
	}
	delete(t.runs, uid)
	var orders []order
	t.queued = slices.DeleteFunc(t.queued, func(pod *v1.Pod) bool {
		if t.blocked(pod) {
			return false
		}
		orders = append(orders, t.begin(begin, pod))
		return true
	})
	return orders
}

func (t *table) blocked(pod *v1.Pod) bool {
	return t.runs[pod.UID] != nil || podspec.IsStatic(pod) && t.names[podspec.FullName(pod)] > 0
}

func (t *table) begin(kind orderKind, pod *v1.Pod) order {
	t.runs[pod.UID] = &tableRun{pod: pod, removed: kind == beginOrphan}
	delete(t.unclaimed, pod.UID)
	if podspec.IsStatic(pod) {
		t.names[podspec.FullName(pod)]++
	}
	return order{kind, pod}
}
