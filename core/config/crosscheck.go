package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/component-helpers/node/util/sysctl"
)

// crossChecks finds the settings that are sound alone, but not together or on this operating system.
func (c *Config) crossChecks() (problems []Problem) {
	refuse := func(wrong bool, key, message, other string) {
		if wrong {
			problems = append(problems, Problem{key, other, strings.TrimSpace(message + " " + other)})
		}
	}
	standalone, server, e, shutdown := c.Cluster.Kubeconfig == "", c.Server, c.Eviction, c.Shutdown
	rotates, bootstraps := c.Certificates.RotateServing, c.Cluster.BootstrapKubeconfig != ""
	refuse(c.Node.Name == "", "node.name", "the machine has no host name, so set one", "")
	refuse(c.Pods.UserNamespaceIDs%65536 != 0, "pods.user_namespace_ids", "must be a multiple of 65536", "")
	refuse(standalone && bootstraps, "cluster.bootstrap_kubeconfig", "needs", "cluster.kubeconfig")
	refuse(standalone && rotates, "certificates.rotate_serving", "needs", "cluster.kubeconfig")
	refuse(rotates && server.TLSCertFile != "", "certificates.rotate_serving", "cannot go with", "server.tls_cert_file")
	refuse((server.TLSCertFile == "") != (server.TLSKeyFile == ""),
		"server.tls_cert_file", "must be set together with", "server.tls_key_file")
	refuse(server.Port != 0 && server.Port == server.HealthzPort, "server.port", "must differ from", "server.healthz_port")
	refuse((c.Images.CredentialProviderConfig == "") != (c.Images.CredentialProviderBinDir == ""),
		"images.credential_provider_config", "must be set together with", "images.credential_provider_bin_dir")
	refuse(len(c.Images.VerificationAllowlist) > 0 && c.Images.CredentialsVerification != "never_verify_allowlisted",
		"images.verification_allowlist", "needs never_verify_allowlisted in", "images.credentials_verification")
	refuse(e.ImageGCLowPercent > e.ImageGCHighPercent,
		"eviction.image_gc_low_percent", "must not be above", "eviction.image_gc_high_percent")
	refuse(e.ImageMaxAge != 0 && e.ImageMaxAge <= e.ImageMinAge,
		"eviction.image_max_age", "must be above", "eviction.image_min_age")
	for _, signal := range slices.Sorted(maps.Keys(e.Soft)) {
		grace, given := e.SoftGracePeriod[signal]
		refuse(!given || grace < 0, "eviction.soft", strconv.Quote(signal)+" needs a period in", "eviction.soft_grace_period")
	}
	refuse(shutdown.CriticalGracePeriod > shutdown.GracePeriod,
		"shutdown.critical_grace_period", "must not be above", "shutdown.grace_period")
	periods := slices.Sorted(maps.Values(shutdown.ByPriority))
	refuse(len(periods) > 0 && shutdown.GracePeriod > 0, "shutdown.by_priority", "cannot go with", "shutdown.grace_period")
	refuse(len(periods) > 0 && periods[0] < 0, "shutdown.by_priority", "a period must not be negative", "")

	node, readOnly := c.Node, server.ReadOnlyPort
	refuse(readOnly != 0 && readOnly == server.Port, "server.read_only_port", "must differ from", "server.port")
	refuse(readOnly != 0 && readOnly == server.HealthzPort,
		"server.read_only_port", "must differ from", "server.healthz_port")
	refuse(node.ExitOnLockContention && node.LockFile == "", "node.exit_on_lock_contention", "needs", "node.lock_file")
	refuse(node.EnforceSystemReserved != "none" && node.SystemReservedCgroup == "",
		"node.enforce_system_reserved", "needs", "node.system_reserved_cgroup")
	refuse(node.EnforceKubeReserved != "none" && node.KubeReservedCgroup == "",
		"node.enforce_kube_reserved", "needs", "node.kube_reserved_cgroup")
	refuse(node.EnforceSystemReserved != "none" && len(node.SystemReserved) == 0,
		"node.enforce_system_reserved", "needs", "node.system_reserved")
	refuse(node.EnforceKubeReserved != "none" && len(node.KubeReserved) == 0,
		"node.enforce_kube_reserved", "needs", "node.kube_reserved")
	refuse(!node.CgroupsPerQOS && len(node.QoSReserved) > 0, "node.qos_reserved", "needs", "node.cgroups_per_qos")
	sysctls := map[string]bool{}
	for _, written := range slices.Sorted(maps.Keys(c.Pods.DefaultSysctls)) {
		name := sysctl.NormalizeName(written)
		refuse(sysctls[name], "pods.default_sysctls", strconv.Quote(name)+" is given twice", "")
		sysctls[name] = true
	}
	linuxOnly := func(given bool, key string) { refuse(given && !hasCgroups, key, "works only on Linux", "") }
	linuxOnly(node.EnforceSystemReserved != "none", "node.enforce_system_reserved")
	linuxOnly(node.EnforceKubeReserved != "none", "node.enforce_kube_reserved")
	linuxOnly(node.LockFile != "", "node.lock_file")
	linuxOnly(len(sysctls) > 0, "pods.default_sysctls")
	linuxOnly(c.Pods.Swap != "none", "pods.swap")
	linuxOnly(c.Pods.ProtectMemory, "pods.protect_memory")
	linuxOnly(c.Pods.MemoryThrottlingFactor > 0, "pods.memory_throttling_factor")
	linuxOnly(server.SystemLogQuery, "server.system_log_query")
	refuse(c.Pods.ProtectMemory && !node.CgroupsPerQOS, "pods.protect_memory", "needs", "node.cgroups_per_qos")
	refuse(server.SystemLogQuery && !server.SystemLogs, "server.system_log_query", "needs", "server.system_logs")
	return append(problems, restrictedLabels(node.Labels)...)
}
