package hooks

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestWhichHooksAreActions(t *testing.T) {
	list := List{Cgroup(nil), UserNamespace(nil), Devices(nil), Claims(nil), Volumes(nil)}
	for text, want := range map[string]string{
		`spec: {}`:                     "[]",
		`spec: {volumes: [{name: v}]}`: "[{set up volumes false true}]",
		`spec: {volumes: [{name: v}, {persistentVolumeClaim: {}}]}`: "[{set up volumes true true}]",
		`status: {extendedResourceClaimStatus: {}}`:                 "[{prepare claims true false}]",
		`spec: {volumes: [{ephemeral: {}}], resourceClaims: [{}]}`: "[{prepare claims true false} " +
			"{set up volumes true true}]",
	} {
		var pod v1.Pod
		if err := yaml.UnmarshalStrict([]byte(text), &pod); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(list.Actions(&pod)); got != want {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

// failing fails with its name.
type failing struct {
	name string
	plan Plan
}

func (f failing) Plan(*v1.Pod) Plan                                    { return f.plan }
func (f failing) Acquire(context.Context, *v1.Pod, func(string)) error { return errors.New(f.name) }
func (f failing) Release(context.Context, *v1.Pod) error               { return errors.New(f.name) }

func TestAcquireStopsAtAFailureAndReleaseGoesOnInReverse(t *testing.T) {
	late := Plan{Acquire: WithSandbox, Release: AtTearDown}
	list := List{failing{"a", Plan{Acquire: AtAdmission}}, failing{"b", late}, failing{"c", late}}
	acquired := list.Acquire(t.Context(), WithSandbox, &v1.Pod{}, nil)
	released := list.Release(t.Context(), AtTearDown, &v1.Pod{})
	if got := strings.Fields(fmt.Sprint(errors.Join(acquired, released))); fmt.Sprint(got) != "[b c b]" {
		t.Errorf("got %v", got)
	}
}
