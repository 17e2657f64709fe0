package shutdown

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/podspec"
)

// criticalPriority is that of the class system-cluster-critical.
const criticalPriority = 2_000_000_000

// Periods gives each group of pods its time. A key is the lowest priority in its group,
// and pods below every key join the lowest group.
type Periods map[int32]time.Duration

// NewPeriods takes the periods by priority if there are any, and otherwise splits the total.
func NewPeriods(byPriority Periods, total, critical time.Duration) Periods {
	if len(byPriority) > 0 {
		return byPriority
	}
	return Split(total, critical)
}

// Split gives critical pods the last part of the total, and the others what comes before.
func Split(total, critical time.Duration) Periods {
	return Periods{0: total - critical, criticalPriority: critical}
}

func (p Periods) total() (sum time.Duration) {
	for _, period := range p {
		sum += period
	}
	return sum
}

// within shortens all periods alike if they are longer than the machine will wait. The most important pods would
// otherwise get no time at all.
func (p Periods) within(limit time.Duration) Periods {
	if p.total() <= limit {
		return p
	}
	share := float64(max(limit-statusAllowance, limit/2)) / float64(p.total())
	shorter := Periods{}
	for priority, period := range p {
		shorter[priority] = time.Duration(share * float64(period)).Round(time.Millisecond)
	}
	return shorter
}

// stage is the pods that stop together.
type stage struct {
	period time.Duration
	pods   []*v1.Pod
}

// stages returns the groups from the least important to the most.
func (p Periods) stages(pods []*v1.Pod) []stage {
	floors := slices.Sorted(maps.Keys(p))
	stages := make([]stage, len(floors))
	for i, floor := range floors {
		stages[i].period = p[floor]
	}
	for _, pod := range pods {
		i, exact := slices.BinarySearch(floors, priority(pod))
		if !exact {
			i = max(i-1, 0)
		}
		stages[i].pods = append(stages[i].pods, pod)
	}
	return stages
}

// priority takes a static pod without one as critical: no admission plugin has resolved its class.
func priority(pod *v1.Pod) int32 {
	switch {
	case pod.Spec.Priority != nil:
		return *pod.Spec.Priority
	case podspec.IsStatic(pod):
		return criticalPriority
	}
	return 0
}
