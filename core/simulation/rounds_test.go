package simulation

import (
	"math/rand/v2"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/internal/runtime/cri"
	"github.com/kernlet/kernlet/core/podspec"
)

// tripCode is what the first run or two of a container with the argument trip exit with.
const tripCode = 42

// addRestartAll gives some containers a rule. One kind of rule also matches the code of a container that was killed.
func addRestartAll(rng *rand.Rand, pod *v1.Pod) {
	for _, c := range podspec.Containers(pod) {
		if rng.IntN(2) == 0 {
			continue
		}
		if c.RestartPolicy == nil {
			c.RestartPolicy = new(v1.ContainerRestartPolicy(pod.Spec.RestartPolicy))
			if c.Role == podspec.Init && pod.Spec.RestartPolicy == v1.RestartPolicyAlways {
				c.RestartPolicy = new(v1.ContainerRestartPolicyOnFailure)
			}
		}
		c.Args = pick(rng, nil, []string{"trip"}, []string{"trip"})
		c.RestartPolicyRules = []v1.ContainerRestartRule{{
			Action: v1.ContainerRestartRuleActionRestartAllContainers,
			ExitCodes: pick(rng,
				&v1.ContainerRestartRuleOnExitCodes{Operator: "In", Values: []int32{2, tripCode}},
				&v1.ContainerRestartRuleOnExitCodes{Operator: "NotIn", Values: []int32{0, 1}}),
		}}
	}
}

func (c *container) trips(rng *rand.Rand) bool {
	return len(c.config.GetArgs()) > 0 && c.config.GetMetadata().GetAttempt() <= rng.Uint32N(2)
}

func (c *container) round() int {
	round, _ := strconv.Atoi(c.config.GetAnnotations()[cri.AnnotationRound])
	return round
}

// noteEnd allows the next round if a rule matches.
func (w *world) noteEnd(c *container, code int32) {
	if w.instant {
		return // wanted goes through every pod, which a benchmark would charge to the core
	}
	if pod := w.wanted(c.sandbox.uid()); pod != nil {
		if spec, known := podspec.Find(pod, c.name()); known && spec.RestartAction(code) != "" {
			w.rounds[pod.UID] = max(w.rounds[pod.UID], c.round()+1)
		}
	}
}

func (w *world) superseded(c *container) bool {
	return !isDebug(c.name()) && c.round() < w.rounds[c.sandbox.uid()]
}

// checkRound holds when a container starts.
func (w *world) checkRound(c *container, pod *v1.Pod) {
	if isDebug(c.name()) || !podspec.MayRestartAll(pod) {
		return
	}
	w.require(c.round() <= w.rounds[pod.UID], "%s starts in a round that no exit has asked for", c.id)
	for _, other := range w.runningIn(pod.UID) {
		w.require(isDebug(other.name()) || other.round() == c.round(),
			"%s starts beside %s of another round", c.id, other.id)
	}
	if _, hasInit := podspec.Find(pod, "init"); hasInit && c.name() != "init" && c.name() != "side" {
		w.require(slices.ContainsFunc(sorted(w.of(pod.UID).containers), func(init *container) bool {
			return init.name() == "init" && init.round() == c.round() && init.state == exited && init.code == 0
		}), "%s starts before the init container of its round has succeeded", c.id)
	}
}

// checkRestartedAll holds once there have been no faults for a while.
func (w *world) checkRestartedAll(pod *v1.Pod) {
	w.require(!podspec.ConditionHolds(&pod.Status, v1.AllContainersRestarting), "%s never ends its restart", pod.UID)
	for _, ender := range w.of(pod.UID).containers {
		for _, c := range w.runningIn(pod.UID) {
			w.require(ender.code != tripCode || w.edited[pod.UID] || isDebug(c.name()) || c.round() > ender.round(),
				"%s is not restarted for the exit of %s", c.id, ender.id)
		}
	}
}
