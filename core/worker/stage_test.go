package worker

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kernlet/kernlet/core/podspec"
)

// stage plays the worker and the runtime for one Run, one step at a time.
type stage struct {
	run      *Run
	now      time.Time
	runtime  Observed
	inFlight map[Key]Action
}

// newStage takes a pod's spec as YAML.
func newStage(spec string) *stage {
	pod := &v1.Pod{Spec: v1.PodSpec{RestartPolicy: v1.RestartPolicyAlways}}
	if err := yaml.UnmarshalStrict([]byte(spec), &pod.Spec); err != nil {
		panic(err)
	}
	s := &stage{now: time.Unix(1e9, 0), inFlight: map[Key]Action{}}
	s.run = NewRun(pod, Limits{MaxCrashBackOff: 5 * time.Minute}, s.now)
	return s
}

// step begins what the plan lists, and returns the keys of what it wants called off.
func (s *stage) step() (cancelled []Key) {
	s.run.Observe(Observed{slices.Clone(s.runtime.Sandboxes), slices.Clone(s.runtime.Instances), s.runtime.Verdict, s.runtime.Granted})
	s.run.Advance(s.now)
	plan := s.run.Plan(s.now)
	for _, action := range plan.Actions {
		if _, busy := s.inFlight[action.Key]; !busy {
			s.inFlight[action.Key] = action
			s.run.Began(action, s.now)
		}
	}
	for _, key := range s.keys() {
		if !slices.ContainsFunc(plan.Actions, func(a Action) bool { return a.Key == key && a.Revision == s.inFlight[key].Revision }) {
			cancelled = append(cancelled, key)
		}
	}
	return cancelled
}

func (k Key) String() string { return strings.TrimSpace(string(k.Verb) + " " + k.Target) }

func (s *stage) keys() []Key {
	var keys []Key
	for key := range s.inFlight {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b Key) int { return strings.Compare(a.String(), b.String()) })
	return keys
}

func (s *stage) abandon(key Key) {
	delete(s.inFlight, key)
	s.run.Abandoned(key)
}

// end finishes an action, with its effect on the runtime if it succeeds. An instance's ID is its name and attempt.
func (s *stage) end(key Key, result Result) {
	action := s.inFlight[key]
	delete(s.inFlight, key)
	s.run.Ended(key, result, s.now)
	switch verb := key.Verb; {
	case result.Failure != nil, verb == Start && action.Instance.State == Running:
	case verb == RunSandbox:
		s.runtime.Sandboxes = append(s.runtime.Sandboxes, Sandbox{ID: fmt.Sprint("box", action.Sandbox.Attempt), Attempt: action.Sandbox.Attempt, Ready: true})
	case verb == Start:
		instance := action.Instance
		instance.ID, instance.SandboxID, instance.State, instance.StartedAt = fmt.Sprint(key.Target, instance.Attempt), action.Sandbox.ID, Running, s.now
		instance.Hash, instance.Resources = action.Container.Hash(), action.Container.Resources
		s.runtime.Instances = append(slices.DeleteFunc(s.runtime.Instances, func(i Instance) bool { return i.ID == instance.ID }), instance)
	case verb == Stop:
		s.exit(key.Target, 0)
	case verb == StopSandbox:
		s.loseSandbox(key.Target)
	case verb == RemoveInstance || verb == RemoveSandbox:
		s.runtime.Instances = slices.DeleteFunc(s.runtime.Instances, func(i Instance) bool { return i.ID == key.Target || i.SandboxID == key.Target })
		s.runtime.Sandboxes = slices.DeleteFunc(s.runtime.Sandboxes, func(box Sandbox) bool { return box.ID == key.Target })
	}
}

func (s *stage) exit(id string, code int32) {
	if i := slices.IndexFunc(s.runtime.Instances, func(i Instance) bool { return i.ID == id && i.State == Running }); i >= 0 {
		s.runtime.Instances[i].State, s.runtime.Instances[i].ExitCode, s.runtime.Instances[i].FinishedAt = Exited, code, s.now
	}
}

func (s *stage) loseSandbox(id string) {
	if i := slices.IndexFunc(s.runtime.Sandboxes, func(box Sandbox) bool { return box.ID == id }); i >= 0 {
		s.runtime.Sandboxes[i].Ready = false
	}
}

// settle lets every action succeed but probes and those with the held verbs, and returns what is then under way.
func (s *stage) settle(held ...Verb) string {
	for progress := true; progress; {
		cancelled := s.step()
		progress = len(cancelled) > 0
		for _, key := range s.keys() {
			if slices.Contains(cancelled, key) {
				s.abandon(key)
			} else if !key.Verb.isProbe() && !slices.Contains(held, key.Verb) {
				s.end(key, Result{})
				progress = true
			}
		}
	}
	return fmt.Sprint(s.keys())
}

// status sums the status up as the phase, and each container's state with its restarts.
func (s *stage) status() string {
	status, _ := s.run.Status(s.now)
	parts := []string{strings.TrimSpace(string(status.Phase) + " " + status.Reason)}
	for _, c := range podspec.Statuses(&status) {
		state := map[bool]string{true: "ready", false: "running"}[c.Ready]
		if c.State.Waiting != nil {
			state = c.State.Waiting.Reason
		} else if c.State.Terminated != nil {
			state = fmt.Sprint("exit ", c.State.Terminated.ExitCode)
		}
		parts = append(parts, fmt.Sprintf("%s/%d %s", c.Name, c.RestartCount, state))
	}
	return strings.Join(parts, ", ")
}

func (s *stage) edit(change func(*v1.Pod)) {
	pod := s.run.desired.DeepCopy()
	change(pod)
	s.run.Update(pod)
}
