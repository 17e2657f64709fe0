package podspec

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) *v1.Pod {
	t.Helper()
	pod := &v1.Pod{}
	if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestQOSAndMemoryLimit(t *testing.T) {
	const fixed = `resources: {requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 1000m, memory: 1Gi}}`
	for spec, want := range map[string]string{
		`containers: [{name: a}]`: "BestEffort none",
		`containers: [{name: a, resources: {requests: {cpu: 0, ephemeral-storage: 1Gi}}}]`: "BestEffort none",
		`containers: [{name: a, resources: {limits: {memory: 1Gi}}}]`:                      "Burstable 1Gi",
		`containers: [{name: a, FIXED}, {name: b, FIXED}], overhead: {memory: 1Gi}`:        "Guaranteed 3Gi",
		`containers: [{name: a, FIXED}], initContainers: [{name: i}]`:                      "Burstable none",
		`containers: [{name: a, FIXED}], initContainers: [{name: i, FIXED}]`:               "Guaranteed 1Gi",
		`containers: [{name: a, FIXED}], initContainers: [{restartPolicy: Always, FIXED}]`: "Guaranteed 2Gi",
		`containers: [{name: a, FIXED}], ephemeralContainers: [{name: debug}]`:             "Guaranteed 1Gi",
		`containers: [{name: a}], FIXED`:                                                   "Guaranteed 1Gi",
	} {
		pod, limit := parse(t, "spec: {"+strings.ReplaceAll(spec, "FIXED", fixed)+"}"), "none"
		if amount, limited := Limit(pod, v1.ResourceMemory); limited {
			limit = amount.String()
		}
		if got := fmt.Sprint(QOS(pod), " ", limit); got != want {
			t.Errorf("%s: got %s, want %s", spec, got, want)
		}
	}
}

func TestHostname(t *testing.T) {
	long := strings.Repeat("n", 62)
	for _, tc := range []struct{ name, spec, want string }{
		{"web", ``, "web"},
		{long + "-cut", ``, long},
		{"web", `hostname: h, subdomain: s`, "h"},
		{"web", `setHostnameAsFQDN: true`, "web"},
		{"web", `hostname: h, subdomain: s, setHostnameAsFQDN: true`, "h.s.ns.svc.cluster.local"},
		{"web", `hostname: h, subdomain: s, hostnameOverride: a.example`, "a.example"},
		{long, `subdomain: s, setHostnameAsFQDN: true`, ""},
	} {
		got, err := Hostname(parse(t, "{metadata: {namespace: ns, name: "+tc.name+"}, spec: {"+tc.spec+"}}"), "cluster.local")
		if got != tc.want || (err != nil) != (tc.want == "") {
			t.Errorf("%s with %s: got %q and %v, want %q", tc.name, tc.spec, got, err, tc.want)
		}
	}
}

func TestOrderIPs(t *testing.T) {
	for _, tc := range []struct{ pod, host, want string }{
		{"fd00::1 10.0.0.1 10.0.0.2", "192.0.2.1", "10.0.0.1 fd00::1"},
		{"10.0.0.1 fd00::1", "2001:db8::1 192.0.2.1", "fd00::1 10.0.0.1"},
		{"fd00::1", "", "fd00::1"},
	} {
		if got := OrderIPs(strings.Fields(tc.pod), strings.Fields(tc.host)); !slices.Equal(got, strings.Fields(tc.want)) {
			t.Errorf("%s on %s: got %v, want %s", tc.pod, tc.host, got, tc.want)
		}
	}
}

func TestPort(t *testing.T) {
	c := Containers(parse(t, `spec: {containers: [{ports: [{name: http, containerPort: 8080}]}]}`))[0]
	for asked, want := range map[intstr.IntOrString]int{
		intstr.FromInt32(80): 80, intstr.FromString("http"): 8080,
		intstr.FromString("81"): 81, intstr.FromString("other"): 0, intstr.FromInt32(65536): 0,
	} {
		if got, err := c.Port(asked); got != want || (err != nil) != (want == 0) {
			t.Errorf("%v: got %d and %v, want %d", asked, got, err, want)
		}
	}
}

func TestIsSafeUID(t *testing.T) {
	for uid, want := range map[types.UID]bool{
		"0a1B-c": true, "": false, "..": false, "a/b": false, `a\b`: false,
		"a_b": false, "é": false, types.UID(strings.Repeat("a", 129)): false,
	} {
		if IsSafeUID(uid) != want {
			t.Errorf("%q is safe: want %v", uid, want)
		}
	}
}

func TestReportedSizesAreSure(t *testing.T) {
	const edited = `metadata: {generation: 2}, status: {initContainerStatuses: [{resources: {}}], `
	for text, want := range map[string]bool{
		`metadata: {generation: 1}`:                      true,
		edited + `containerStatuses: [{}]}`:              false,
		edited + `containerStatuses: [{resources: {}}]}`: true,
	} {
		if ReportedSizesAreSure(parse(t, "{spec: {initContainers: [{}], containers: [{}]}, "+text+"}")) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}

func TestWithSizesGivesTheSizesAndLeavesThePodAlone(t *testing.T) {
	pods := rapid.Custom(func(t *rapid.T) *v1.Pod {
		pod := &v1.Pod{}
		for i, cpus := range rapid.SliceOfN(rapid.Int64Range(0, 2), 1, 3).Draw(t, "cpus") {
			limits := v1.ResourceList{v1.ResourceCPU: *resource.NewQuantity(cpus, resource.DecimalSI)}
			pod.Spec.Containers = append(pod.Spec.Containers,
				v1.Container{Name: fmt.Sprint(i), Resources: v1.ResourceRequirements{Limits: limits}})
		}
		return pod
	})
	rapid.Check(t, func(t *rapid.T) {
		pod, sizes := pods.Draw(t, "pod"), SizesOf(pods.Draw(t, "other"))
		before, had := SizesOf(pod.DeepCopy()), HasSizes(pod, sizes)
		if resized := WithSizes(pod, sizes); !HasSizes(resized, sizes) || !HasSizes(pod, before) || (resized == pod) != had {
			t.Errorf("got %v", SizesOf(resized))
		}
	})
}

func TestSpreadUsesItsWholeRange(t *testing.T) {
	var tenths [10]int
	for n := range 1000 {
		pod := &v1.Pod{}
		pod.UID = types.UID(fmt.Sprint("uid-", n))
		delay := Spread(pod, time.Second)
		if delay < 0 || delay >= time.Second {
			t.Fatalf("%s waits for %v", pod.UID, delay)
		}
		tenths[delay/(time.Second/10)]++
	}
	if slices.Min(tenths[:]) < 50 {
		t.Errorf("of 1000 pods, each tenth of a second has %v", tenths)
	}
}
