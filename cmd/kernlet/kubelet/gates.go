package kubelet

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// stage is a gate's in the newest Kubernetes that has it, as the name of the gate that switches the whole stage.
type stage string

const (
	alpha   stage = "AllAlpha"
	beta    stage = "AllBeta"
	settled stage = "" // stable or deprecated
)

// The gates that kernlet has settings for. All but the last are in beta.
const (
	verifyPulls  = "KubeletEnsureSecretPulledImages"
	memoryQoS    = "MemoryQoS"
	podsAPI      = "PodsAPI"
	seLinuxMount = "SELinuxMount"
)

type gate struct {
	name  string
	stage stage
	// value is "true" or "false".
	value string
	// does completes "kernlet ...", for someone who has asked for the other value.
	does string
}

func always(name string, s stage, does string) gate { return gate{name, s, "true", does} }

func never(name string, s stage, does string) gate { return gate{name, s, "false", does} }

// featureGates warns of each gate that asks for what kernlet does not do, and says nothing of the others.
func featureGates(t *translation, v value) error {
	known := append(strings.Fields(mootGates+foreignGates),
		verifyPulls, memoryQoS, podsAPI, seLinuxMount, string(alpha), string(beta))
	for _, g := range fixedGates() {
		known = append(known, g.name)
	}
	for _, name := range slices.Sorted(maps.Keys(v.pairs)) {
		if _, err := parseSwitch(v.pairs[name]); err != nil {
			t.warn("%s: the gate %q is set to %q, which is not true or false, and has no effect",
				v.origin, name, v.pairs[name])
			continue
		}
		if slices.Contains(known, name) {
			continue
		}
		hint := ""
		if i := slices.IndexFunc(known, func(other string) bool { return strings.EqualFold(other, name) }); i >= 0 {
			hint = "; did you mean " + known[i] + "?"
		}
		t.warn("%s: the gate %q is unknown to Kubernetes 1.34 to 1.37, and has no effect%s", v.origin, name, hint)
	}
	for _, g := range fixedGates() {
		switch by, value := t.asked(g.name, g.stage); {
		case by == "" || value == g.value:
		case by == g.name:
			t.warn("%s: %s=%s has no effect: kernlet %s", v.origin, by, value, g.does)
		default:
			t.warn("%s: %s=%s has no effect on %s: kernlet %s", v.origin, by, value, g.name, g.does)
		}
	}
	if _, value := t.asked(podsAPI, beta); value == "false" {
		t.config.PodsAPI.Enabled = false
	}
	if _, value := t.asked(seLinuxMount, settled); value != "" {
		t.config.Pods.SELinuxMount = map[string]string{"true": "always", "false": "never"}[value]
	}
	warnOfIdleMemoryQoS(t, v)
	by, value := t.asked(verifyPulls, beta)
	if value != "false" {
		return nil
	}
	policy := t.values["imagePullCredentialsVerificationPolicy"]
	if !policy.empty() && !strings.EqualFold(policy.text, "NeverVerify") {
		return fmt.Errorf("%s=false turns off the check that %s asks for; remove one of them", by, policy.origin)
	}
	return t.set("images.credentials_verification", "never_verify")
}

// asked returns the value that a gate is given, if any, and by which name: its own comes before that of its stage.
func (t *translation) asked(name string, s stage) (by, value string) {
	for _, by := range []string{name, string(s)} {
		if on, err := parseSwitch(t.values["featureGates"].pairs[by]); err == nil && by != "" {
			return by, strconv.FormatBool(on)
		}
	}
	return "", ""
}

// warnOfIdleMemoryQoS is for a node that comes from an older kubelet, where the gate alone did both.
func warnOfIdleMemoryQoS(t *translation, gates value) {
	if by, value := t.asked(memoryQoS, beta); by != memoryQoS || value != "true" || runtime.GOOS != "linux" {
		return
	}
	if t.values["memoryThrottlingFactor"].empty() {
		t.warn("%s: MemoryQoS=true throttles no memory without memoryThrottlingFactor", gates.origin)
	}
	if t.values["memoryReservationPolicy"].empty() {
		t.warn("%s: MemoryQoS=true protects no memory without memoryReservationPolicy", gates.origin)
	}
}

func memoryThrottling(t *translation, v value) error {
	factor, _ := strconv.ParseFloat(v.text, 64) // the config reports what is no number
	switch by, gate := t.asked(memoryQoS, beta); {
	case gate == "false":
		t.noteNoEffect(v, "the gate "+by+" is off")
	case runtime.GOOS != "linux":
		t.noteNoEffect(v, "only Linux throttles memory")
	case by != memoryQoS && factor == 0.9:
		t.noteNoEffect(v, "0.9 is the unused default of older kubelets; to throttle memory, also set the gate MemoryQoS")
	default:
		return t.set("pods.memory_throttling_factor", v.text)
	}
	return nil
}

// parseSwitch also takes the words of YAML 1.1, as the kubelet does in a file.
func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "y", "yes", "on":
		return true, nil
	case "n", "no", "off":
		return false, nil
	}
	return strconv.ParseBool(text)
}
