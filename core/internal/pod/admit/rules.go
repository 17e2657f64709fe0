package admit

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/util/sysctl"
	"k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/kernlet/kernlet/core/internal/pod/support"
	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

// Rules are the checks of a pod that do not depend on other pods.
type Rules struct {
	// OS is linux or windows.
	OS string
	// UnsafeSysctls are the names, or prefixes ending in *, that the operator allows.
	UnsafeSysctls []string
	AppArmor      bool
}

// HostRules returns the rules for this machine.
func HostRules(unsafeSysctls []string) Rules {
	if runtime.GOOS != string(v1.Linux) {
		return Rules{OS: runtime.GOOS}
	}
	enabled, _ := os.ReadFile("/sys/module/apparmor/parameters/enabled")
	return Rules{OS: runtime.GOOS, UnsafeSysctls: unsafeSysctls, AppArmor: strings.HasPrefix(string(enabled), "Y")}
}

// AnyHostRules returns those of the most lenient machine with the operating system that a pod asks for.
func AnyHostRules(pod *v1.Pod) Rules {
	rules := Rules{OS: string(v1.Linux), UnsafeSysctls: []string{"*"}, AppArmor: true}
	if pod.Spec.OS != nil {
		rules.OS = string(pod.Spec.OS.Name)
	} else if pod.Spec.NodeSelector[v1.LabelOSStable] == string(v1.Windows) {
		rules.OS = string(v1.Windows)
	}
	return rules
}

// ReasonUnsupported is the reason of a pod that asks for what kernlet does not implement.
const ReasonUnsupported = "Unsupported"

// CheckSpec says why this node cannot run the pod, or returns nil.
func (r Rules) CheckSpec(pod *v1.Pod) *worker.Termination {
	if pod.Spec.OS != nil && string(pod.Spec.OS.Name) != r.OS {
		return Refuse("PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS")
	}
	if wanted, labelled := pod.Labels[v1.LabelOSStable]; labelled && wanted != r.OS {
		return Refuse("PodOSSelectorNodeLabelDoesNotMatch",
			"Failed to admit pod as the `kubernetes.io/os` label doesn't match node label")
	}
	if err := support.Check(pod, r.OS); err != nil {
		return Refuse(ReasonUnsupported, err.Error())
	}
	if missing := support.MissingFeatures(pod, r.OS); len(missing) > 0 {
		return Refuse("PodFeatureUnsupported",
			"Pod requires node features that are not available: "+strings.Join(missing, ", "))
	}
	for _, setting := range podspec.Security(pod).Sysctls {
		if problem := r.checkSysctl(pod, sysctl.NormalizeName(setting.Name)); problem != "" {
			return Refuse("SysctlForbidden", fmt.Sprintf("forbidden sysctl: %q %s", setting.Name, problem))
		}
	}
	for _, c := range podspec.Containers(pod) {
		profile := podspec.AppArmor(pod, c)
		if !r.AppArmor && profile != nil && profile.Type != v1.AppArmorProfileTypeUnconfined {
			return Refuse("AppArmor", "Cannot enforce AppArmor: AppArmor is not enabled on the host")
		}
	}
	return nil
}

// Objection is the cause in CheckSpec's refusal, or empty.
func (r Rules) Objection(pod *v1.Pod) string {
	if refusal := r.CheckSpec(pod); refusal != nil {
		return strings.TrimPrefix(refusal.Message, RefusalPrefix)
	}
	return ""
}

// safeSysctls cannot affect other pods or the node.
const safeSysctls = `kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.ip_local_reserved_ports
	net.ipv4.ip_unprivileged_port_start net.ipv4.ping_group_range net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl
	net.ipv4.tcp_keepalive_probes net.ipv4.tcp_keepalive_time net.ipv4.tcp_rmem net.ipv4.tcp_syncookies net.ipv4.tcp_wmem
	net.ipv4.tcp_notsent_lowat net.ipv4.tcp_slow_start_after_idle`

func (r Rules) checkSysctl(pod *v1.Pod, name string) (problem string) {
	allows := func(pattern string) bool {
		prefix, wild := strings.CutSuffix(sysctl.NormalizeName(pattern), "*")
		return name == prefix || wild && strings.HasPrefix(name, prefix)
	}
	namespace, _, _ := sysctl.GetNamespace(name)
	switch {
	case !slices.ContainsFunc(append(strings.Fields(safeSysctls), r.UnsafeSysctls...), allows):
		return "not allowlisted"
	case namespace == sysctl.UnknownNamespace:
		return "belongs to no namespace, so it would change the node"
	case namespace == sysctl.NetNamespace && pod.Spec.HostNetwork:
		return "not allowed with host net enabled"
	case namespace == sysctl.IPCNamespace && pod.Spec.HostIPC:
		return "not allowed with host ipc enabled"
	}
	return ""
}

// CheckPlacement says why the pod does not belong on the node, or returns nil.
func CheckPlacement(pod *v1.Pod, node *v1.Node) *worker.Termination {
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		return Refuse("NodeAffinity", "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector")
	}
	evicts := func(taint *v1.Taint) bool { return taint.Effect == v1.TaintEffectNoExecute }
	_, found := corev1.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, pod.Spec.Tolerations, evicts, true)
	if found {
		return Refuse("TaintToleration", "Predicate TaintToleration failed: node(s) had taints that the pod didn't tolerate")
	}
	return nil
}
