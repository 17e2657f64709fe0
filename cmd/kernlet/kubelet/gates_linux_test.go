package kubelet

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"
)

func TestFeatureGates(t *testing.T) {
	const unverified, noPodsAPI = `images { credentials_verification = "never_verify" }`, `pods_api { enabled = false }`
	for _, tc := range []struct{ gates, hcl, note string }{
		{gates: "ExecProbeTimeout=true,MemoryQoS=false,HPAScaleToZero=true,EventedPLEG=true," + verifyPulls + "=true"},
		{gates: "ExecProbeTimeout=false", note: "ExecProbeTimeout=false has no effect: kernlet fails an `exec` probe"},
		{gates: "PodsAPI=true"},
		{gates: "MemoryQoS=true", note: "throttles no memory without memoryThrottlingFactor"},
		{gates: "MemoryQoS=true", note: "protects no memory without memoryReservationPolicy"},
		{gates: "PodsAPI=false", hcl: noPodsAPI},
		{gates: "SELinuxMount=false", hcl: `pods { selinux_mount = "never" }`},
		{gates: "NoSuchGate=true", note: `the gate "NoSuchGate" is unknown`},
		{gates: "envfiles=true", note: "did you mean EnvFiles?"},
		{gates: "EnvFiles=maybe", note: `"EnvFiles" is set to "maybe"`},
		{gates: verifyPulls + "=", note: `is set to ""`},
		{gates: verifyPulls + "=false", hcl: unverified},
		{gates: "AllAlpha=true", note: "AllAlpha=true has no effect on CSIVolumeHealth: kernlet does not"},
		{gates: "AllBeta=false", hcl: unverified + " " + noPodsAPI, note: "AllBeta=false has no effect on EnvFiles"},
		{gates: "AllBeta=false," + verifyPulls + "=true", hcl: noPodsAPI, note: "AllBeta=false has no effect on EnvFiles"},
	} {
		hcl, notes, err := translate(t, nil, "--feature-gates="+tc.gates)
		says := func(note string) bool { return strings.HasPrefix(note, "warning: ") && strings.Contains(note, tc.note) }
		if hcl != tc.hcl || (tc.note != "") != (notes != nil) || notes != nil && !slices.ContainsFunc(notes, says) ||
			err != nil {
			t.Errorf("%s: got %q, %q, %v", tc.gates, hcl, notes, err)
		}
	}
	_, notes, _ := translate(t, nil, "--feature-gates=AllAlpha=true,CSIVolumeHealth=false")
	text := strings.Join(notes, "\n")
	if strings.Contains(text, "CSIVolumeHealth") || strings.Contains(text, "PodLevelResourceManagers") {
		t.Errorf("AllAlpha reached a gate with its own value, or one in beta:\n%s", text)
	}
}

func TestEachGateIsListedOnce(t *testing.T) {
	names := append(strings.Fields(mootGates+foreignGates), verifyPulls, memoryQoS, podsAPI, seLinuxMount)
	for _, g := range fixedGates() {
		names = append(names, g.name)
	}
	slices.Sort(names)
	for i, name := range names[1:] {
		if name == names[i] {
			t.Errorf("%s is listed twice", name)
		}
	}
}

func TestMemoryThrottlingFactor(t *testing.T) {
	const gateOn = "featureGates: {MemoryQoS: true}\nmemoryReservationPolicy: None"
	for text, want := range map[string]string{
		"0.8":                                   "pods { memory_throttling_factor = 0.8 }",
		"0.9":                                   "0.9 is the unused default",
		"0.9\n" + gateOn:                        "pods { memory_throttling_factor = 0.9 }",
		"0.8\nfeatureGates: {MemoryQoS: false}": "the gate MemoryQoS is off",
		"1.5":                                   "must be from 0 to 1",
	} {
		hcl, notes, err := translate(t, map[string]string{"c": header + "memoryThrottlingFactor: " + text}, "--config=c")
		if got := fmt.Sprint(hcl, notes, err); !strings.Contains(got, want) || hcl != "" && notes != nil {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

func TestImageVerificationSettings(t *testing.T) {
	const policy, allow = "imagePullCredentialsVerificationPolicy: ", "\npreloadedImagesVerificationAllowlist: "
	const listed = policy + "NeverVerifyAllowlistedImages" + allow
	for text, want := range map[string]string{
		policy + "AlwaysVerify":                              `images { credentials_verification = "always_verify" }`,
		policy + "Sometimes":                                 `"Sometimes" is not one of NeverVerify,`,
		policy + "AlwaysVerify\nfeatureGates: {AllBeta: no}": "AllBeta=false turns off the check that c:3:",
		listed + `["a.io:5000/*", a.io/b/*, busybox]`:        `allowlist = ["a.io:5000/*", "a.io/b/*", "busybox"]`,
		listed + `["a.io/b:1"]`:                              `"a.io/b:1" is neither`,
		listed + `["a.io/b*"]`:                               `"a.io/b*" is neither`,
		listed + `["/*"]`:                                    `"/*" is neither`,
	} {
		if hcl, _, err := translate(t, map[string]string{"c": header + text}, "--config=c"); !strings.Contains(
			fmt.Sprint(hcl, err), want) {
			t.Errorf("%s: got %q, %v", text, hcl, err)
		}
	}
}

func TestVerificationSettingsThatWereAcceptedStillAre(t *testing.T) {
	const policy, allow = "imagePullCredentialsVerificationPolicy: ", "\npreloadedImagesVerificationAllowlist: "
	const unverified = `images { credentials_verification = "never_verify" }`
	for _, tc := range []struct {
		text, hcl string
		warns     bool
	}{
		{allow + "[a.io/b]", "", true},
		{allow + "[]", "", false},
		{policy + "NeverVerify" + allow + `["a.io/b:1"]`, unverified, true},
		{policy + "neververify", unverified, false},
		{policy + "neververify\nfeatureGates: {" + verifyPulls + ": false}", unverified, false},
	} {
		hcl, notes, err := translate(t, map[string]string{"c": header + tc.text}, "--config=c")
		warns := slices.ContainsFunc(notes, func(note string) bool { return strings.HasPrefix(note, "warning: c:") })
		if err != nil || hcl != tc.hcl || warns != tc.warns {
			t.Errorf("%s: got %q, %q, %v", tc.text, hcl, notes, err)
		}
	}
}

// kubeadm fills in a few fields of the linked type, and writes it out with the zeros of all others.
func TestWhatKubeadmWritesIsHonoured(t *testing.T) {
	c := v1beta1.KubeletConfiguration{
		FeatureGates: map[string]bool{}, StaticPodPath: "/etc/kubernetes/manifests", ClusterDNS: []string{"10.96.0.10"},
		ClusterDomain: "cluster.local", HealthzBindAddress: "127.0.0.1", HealthzPort: new(int32(10248)),
		RotateCertificates: true, CgroupDriver: "systemd", ResolverConfig: new("/run/systemd/resolve/resolv.conf"),
		ContainerRuntimeEndpoint: "unix:///var/run/containerd/containerd.sock",
	}
	c.APIVersion, c.Kind, c.Authorization.Mode = apiVersion, kind, v1beta1.KubeletAuthorizationModeWebhook
	c.Authentication.X509.ClientCAFile = "/etc/kubernetes/pki/ca.crt"
	c.Authentication.Anonymous.Enabled, c.Authentication.Webhook.Enabled = new(false), new(true)
	text, err := yaml.Marshal(c)
	if err != nil {
		t.Fatal(err)
	}
	_, notes, err := translate(t, map[string]string{"c": string(text)}, "--config=c",
		"--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf", "--kubeconfig=/etc/kubernetes/kubelet.conf",
		"--hostname-override=node1", "--register-with-taints=node-role.kubernetes.io/control-plane:NoSchedule")
	if notes != nil || err != nil {
		t.Errorf("got %q, %v for\n%s", notes, err, text)
	}
}

func TestFlagsShowTheirValuesButNoSecret(t *testing.T) {
	set := pflag.NewFlagSet("kubelet", pflag.ContinueOnError)
	Register(set)
	err := set.Parse(strings.Fields("--cluster-dns=a,b --eviction-hard=a<1 --manifest-url-header=a:b --max-pods=5 " +
		"--node-labels=b=2,a=1 --storage-driver-password=x"))
	var got []string
	set.Visit(func(flag *pflag.Flag) { got = append(got, flag.Value.String()) })
	if err != nil || strings.Join(got, " ") != "a,b a<1 (hidden) 5 a=1,b=2 (hidden)" {
		t.Errorf("got %q, %v", got, err)
	}
}
