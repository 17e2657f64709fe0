package kubelet

import "slices"

// table returns every setting. They are applied in this order, which matters where two touch one key.
func table() []setting {
	return slices.Concat(honouredSettings(), ineffectiveSettings(), refusedSettings())
}

func honouredSettings() []setting {
	return []setting{
		honoured("", "hostname-override", text, "node.name").by(lowerCased("node.name"), "the name is changed to lower case"),
		honoured("", "root-dir", text, "node.root_dir").by(rootDir,
			"certificates do not move with it, but stay in `--cert-dir`"),
		honoured("", "node-labels", pairs, "node.labels"),
		honoured("registerWithTaints", "register-with-taints", taints, "node.taints"),
		honoured("", "kubernetes-level", text, "cluster.kubernetes_level"),
		honoured("providerID", "provider-id", text, "node.provider_id"),
		honoured("podCIDR", "pod-cidr", text, "node.pod_cidr"),
		honoured("maxPods", "max-pods", text, "node.max_pods"),
		honoured("podsPerCore", "pods-per-core", text, "node.pods_per_core"),
		honoured("systemReserved", "system-reserved", pairs, "node.system_reserved"),
		honoured("kubeReserved", "kube-reserved", pairs, "node.kube_reserved"),
		honoured("reservedSystemCPUs", "reserved-cpus", exact, "").by(reservedCPUs,
			"the number of CPUs listed becomes `cpu` in `node.system_reserved`, and replaces any other CPU reservation; "+
				"with the `static` CPU policy, the list is `reserved_cpus` of the `numa` plugin"),
		placing("cpuManagerPolicy", "cpu-manager-policy", text, "`cpu_policy`"),
		placing("cpuManagerPolicyOptions", "cpu-manager-policy-options", pairs,
			"a setting for each option that is not alpha"),
		placing("memoryManagerPolicy", "memory-manager-policy", text, "`memory_policy`"),
		placing("reservedMemory", "reserved-memory", reservations, "`reserved_memory`"),
		placing("topologyManagerPolicy", "topology-manager-policy", text, "`topology_policy`"),
		placing("topologyManagerScope", "topology-manager-scope", text, "`topology_scope`"),
		placing("topologyManagerPolicyOptions", "topology-manager-policy-options", pairs, "`prefer_closest_numa_nodes`"),
		honoured("enforceNodeAllocatable", "enforce-node-allocatable", list,
			"node.enforce_allocatable").by(enforceAllocatable,
			"that is for `pods`, and the other words set `node.enforce_system_reserved` and `node.enforce_kube_reserved`"),
		honoured("systemReservedCgroup", "system-reserved-cgroup", text, "node.system_reserved_cgroup"),
		honoured("kubeReservedCgroup", "kube-reserved-cgroup", text, "node.kube_reserved_cgroup"),
		honoured("qosReserved", "qos-reserved", pairs, "node.qos_reserved").
			by(qosReserved, "without the gate `QOSReserved`, only a warning"),
		honoured("kubeletCgroups", "kubelet-cgroups", text, "node.agent_cgroup").by(rooted("node.agent_cgroup"), ""),
		honoured("", "runtime-cgroups", text, "node.runtime_cgroup").by(rooted("node.runtime_cgroup"), ""),
		honoured("cgroupRoot", "cgroup-root", text, "node.cgroup_root"),
		honoured("cgroupDriver", "cgroup-driver", text, "node.cgroup_driver"),
		honoured("cgroupsPerQOS", "cgroups-per-qos", boolean, "node.cgroups_per_qos"),
		honoured("oomScoreAdj", "oom-score-adj", exact, "node.oom_score_adj"),
		honoured("protectKernelDefaults", "protect-kernel-defaults", boolean, "node.protect_kernel_defaults"),
		honoured("failSwapOn", "fail-swap-on", boolean, "node.fail_swap_on"),
		honoured("failCgroupV1", "fail-cgroupv1", boolean, "node.fail_cgroup_v1"),
		honoured("", "lock-file", text, "node.lock_file"),
		honoured("", "exit-on-lock-contention", boolean, "node.exit_on_lock_contention"),
		honoured("", "node-ip", list, "").by(readByOthers, "the `node_ip` setting of the `nodeip` plugin"),
		honoured("", "cloud-provider", text, "").by(readByOthers,
			"`external` selects the `external` plugin for node addresses; other values are refused"),
		honoured("resolvConf", "resolv-conf", exact, "").by(resolvConf, "the `resolv_conf` setting of the `dns` plugin"),

		honoured("cpuCFSQuota", "cpu-cfs-quota", boolean, "pods.cpu_cfs_quota"),
		honoured("cpuCFSQuotaPeriod", "cpu-cfs-quota-period", exact, "pods.cpu_cfs_quota_period"),
		honoured("podPidsLimit", "pod-max-pids", exact, "pods.pid_limit"),
		honoured("allowedUnsafeSysctls", "allowed-unsafe-sysctls", list, "pods.allowed_unsafe_sysctls"),
		honoured("defaultPodSysctls", "pod-sysctls", pairs, "pods.default_sysctls"), // the flag is GKE's
		honoured("seccompDefault", "seccomp-default", boolean, "pods.seccomp_default"),
		honoured("singleProcessOOMKill", "", boolean, "pods.single_process_oom_kill"),
		honoured("userNamespaces.idsPerPod", "", exact, "pods.user_namespace_ids"),
		honoured("crashLoopBackOff.maxContainerRestartPeriod", "", exact, "pods.max_restart_backoff"),
		honoured("memorySwap.swapBehavior", "", text, "pods.swap").
			by(caseless("pods.swap", swapBehaviors()...), "the value is `NoSwap` or `LimitedSwap`"),
		honoured("memoryReservationPolicy", "", text, "pods.protect_memory").
			by(caseless("pods.protect_memory", reservationPolicies()...), "the value is `None` or `TieredReservation`"),
		honoured("memoryThrottlingFactor", "", exact, "pods.memory_throttling_factor").by(memoryThrottling,
			"0.9 counts only with the gate `MemoryQoS`, because older kubelets write that default and do not throttle"),
		honoured("staticPodPath", "pod-manifest-path", path, "static_pods.path"),
		honoured("staticPodURL", "manifest-url", text, "static_pods.url"),
		honoured("staticPodURLHeader", "manifest-url-header", headers, "static_pods.url_headers").
			by(urlHeaders, "without a URL, it has no effect"),
		honoured("httpCheckFrequency", "http-check-frequency", text, "static_pods.url_check_period").
			by(urlCheckPeriod, "without a URL, it has no effect"),

		honoured("containerRuntimeEndpoint", "container-runtime-endpoint", text,
			"runtime.endpoint").by(endpoint("runtime.endpoint"), ""),
		honoured("imageServiceEndpoint", "image-service-endpoint", text,
			"runtime.image_endpoint").by(endpoint("runtime.image_endpoint"), ""),
		honoured("runtimeRequestTimeout", "runtime-request-timeout", text, "runtime.timeout"),
		honoured("serializeImagePulls", "serialize-image-pulls", boolean,
			"").by(when("true", "images.max_parallel_pulls", "1"), "`true` sets `images.max_parallel_pulls` to 1"),
		honoured("maxParallelImagePulls", "", exact, "images.max_parallel_pulls"),
		honoured("registryPullQPS", "registry-qps", exact, "images.pull_qps"),
		honoured("registryBurst", "registry-burst", text,
			"images.pull_burst").by(unlessZero("images.pull_burst"), ""),
		honoured("", "image-credential-provider-config", text, "images.credential_provider_config"),
		honoured("", "image-credential-provider-bin-dir", text, "images.credential_provider_bin_dir"),
		honoured("imagePullCredentialsVerificationPolicy", "", text, "images.credentials_verification").
			by(caseless("images.credentials_verification", verificationPolicies()...), "all four policies are accepted"),
		honoured("preloadedImagesVerificationAllowlist", "", list, "images.verification_allowlist").
			by(verificationAllowlist, "with a policy other than `NeverVerifyAllowlistedImages`, only a warning"),

		honoured("", "kubeconfig", text, "cluster.kubeconfig"),
		honoured("", "bootstrap-kubeconfig", text, "cluster.bootstrap_kubeconfig"),
		honoured("clusterDNS", "cluster-dns", list, "cluster.dns"),
		honoured("clusterDomain", "cluster-domain", text, "cluster.domain"),
		honoured("registerNode", "register-node", boolean, "cluster.register"),
		honoured("kubeAPIQPS", "kube-api-qps", exact, "cluster.api_qps").by(unlessZero("cluster.api_qps"), ""),
		honoured("kubeAPIBurst", "kube-api-burst", text,
			"cluster.api_burst").by(unlessZero("cluster.api_burst"), ""),
		honoured("eventRecordQPS", "event-qps", exact, "cluster.event_qps"),
		honoured("eventBurst", "event-burst", text,
			"cluster.event_burst").by(unlessZero("cluster.event_burst"), ""),
		honoured("nodeLeaseDurationSeconds", "", text,
			"cluster.lease_duration").by(seconds("cluster.lease_duration"), "the value is a number of seconds"),
		honoured("nodeStatusReportFrequency", "", text, "cluster.status_report_period"),
		honoured("nodeStatusMaxImages", "node-status-max-images", exact, "cluster.status_max_images"),
		honoured("", "cert-dir", text, "certificates.dir"),
		honoured("rotateCertificates", "rotate-certificates", boolean, "certificates.rotate_client"),
		honoured("serverTLSBootstrap", "rotate-server-certificates", boolean, "certificates.rotate_serving"),

		honoured("address", "address", text, "server.address"),
		honoured("port", "port", text, "server.port"),
		honoured("enableServer", "enable-server", boolean, "").by(when("false", "server.port", "0"),
			"`false` sets `server.port` to 0"),
		honoured("readOnlyPort", "read-only-port", text, "server.read_only_port"),
		honoured("healthzBindAddress", "healthz-bind-address", text, "server.healthz_address"),
		honoured("healthzPort", "healthz-port", exact, "server.healthz_port"),
		honoured("tlsCertFile", "tls-cert-file", path, "server.tls_cert_file"),
		honoured("tlsPrivateKeyFile", "tls-private-key-file", path, "server.tls_key_file"),
		honoured("tlsMinVersion", "tls-min-version", text, "server.tls_min_version").
			by(choice("server.tls_min_version", "VersionTLS12", "1.2", "VersionTLS13", "1.3"),
				"TLS versions before 1.2 are refused"),
		honoured("tlsCipherSuites", "tls-cipher-suites", list, "server.tls_cipher_suites").by(cipherSuites,
			"suites that Go considers insecure are left out, and each is logged"),
		honoured("tlsCurvePreferences", "", list, "server.tls_curves").by(curves, "each number becomes its name"),
		honoured("authentication.x509.clientCAFile", "client-ca-file", path, "server.client_ca_file"),
		honoured("authentication.anonymous.enabled", "anonymous-auth", boolean, "server.anonymous_auth"),
		honoured("authentication.webhook.enabled", "authentication-token-webhook", boolean, "server.token_auth"),
		honoured("authentication.webhook.cacheTTL", "authentication-token-webhook-cache-ttl", text, "server.token_cache_ttl"),
		honoured("authorization.mode", "authorization-mode", text, "server.authorization").
			by(choice("server.authorization", "Webhook", "webhook", "AlwaysAllow", "always_allow"),
				"the value is `Webhook` or `AlwaysAllow`"),
		honoured("authorization.webhook.cacheAuthorizedTTL", "authorization-webhook-cache-authorized-ttl", text,
			"server.authorized_cache_ttl"),
		honoured("authorization.webhook.cacheUnauthorizedTTL", "authorization-webhook-cache-unauthorized-ttl", text,
			"server.unauthorized_cache_ttl"),
		honoured("enableDebuggingHandlers", "enable-debugging-handlers", boolean, "server.debugging_handlers"),
		honoured("enableSystemLogHandler", "", boolean, "server.system_logs"),
		honoured("enableSystemLogQuery", "", boolean, "server.system_log_query"),
		honoured("enableProfilingHandler", "", boolean, "server.profiling"),
		honoured("streamingConnectionIdleTimeout", "streaming-connection-idle-timeout", text, "server.stream_idle_timeout").
			by(unlessBelow(0, "server.stream_idle_timeout"), ""),

		honoured("evictionHard", "eviction-hard", thresholds,
			"eviction.hard").by(signals("eviction.hard"), ""),
		honoured("mergeDefaultEvictionSettings", "", boolean, "").by(mergeDefaultEviction,
			"`true` adds the default threshold for each signal that `eviction.hard` lacks"),
		honoured("evictionSoft", "eviction-soft", thresholds,
			"eviction.soft").by(signals("eviction.soft"), ""),
		honoured("evictionSoftGracePeriod", "eviction-soft-grace-period", pairs,
			"eviction.soft_grace_period").by(signals("eviction.soft_grace_period"), ""),
		honoured("evictionMinimumReclaim", "eviction-minimum-reclaim", pairs,
			"eviction.minimum_reclaim").by(signals("eviction.minimum_reclaim"), ""),
		honoured("evictionMaxPodGracePeriod", "eviction-max-pod-grace-period", text,
			"eviction.max_pod_grace_period").by(maxPodGrace,
			"the value is a number of seconds, and a negative one lets each pod have its full grace period"),
		honoured("evictionPressureTransitionPeriod", "eviction-pressure-transition-period", text,
			"eviction.pressure_transition_period"),
		honoured("localStorageCapacityIsolation", "local-storage-capacity-isolation", boolean,
			"eviction.local_storage_isolation"),
		honoured("imageGCHighThresholdPercent", "image-gc-high-threshold", exact, "eviction.image_gc_high_percent"),
		honoured("imageGCLowThresholdPercent", "image-gc-low-threshold", exact, "eviction.image_gc_low_percent"),
		honoured("imageMinimumGCAge", "minimum-image-ttl-duration", text, "eviction.image_min_age"),
		honoured("imageMaximumGCAge", "", text, "eviction.image_max_age"),

		honoured("podLogsDir", "", path, "container_logs.dir"),
		honoured("containerLogMaxSize", "container-log-max-size", text, "container_logs.max_size"),
		honoured("containerLogMaxFiles", "container-log-max-files", exact, "container_logs.max_files"),
		honoured("containerLogMonitorInterval", "", exact, "container_logs.monitor_interval"),
		honoured("shutdownGracePeriod", "", text, "shutdown.grace_period"),
		honoured("shutdownGracePeriodCriticalPods", "", text, "shutdown.critical_grace_period"),
		honoured("shutdownGracePeriodByPodPriority", "", priorities, "shutdown.by_priority"),
		honoured("logging.format", "logging-format", text, "logging.format"),
		honoured("logging.verbosity", "v", text, "logging.level").by(verbosity,
			"0 to 3 become `info`, 4 and 5 `debug`, and higher levels `trace`"),
		honoured("tracing.endpoint", "", exact, "tracing.endpoint").by(tracingEndpoint,
			"without a sampling rate, it has no effect"),
		honoured("tracing.samplingRatePerMillion", "", exact, "tracing.pods_per_million").by(samplingRate,
			"the endpoint is `localhost:4317` unless one is given"),
		honoured("featureGates", "feature-gates", pairs, "").by(featureGates,
			"a warning for each gate that asks for something other than what kernlet does"),
	}
}

func ineffectiveSettings() []setting {
	const (
		eventDriven = "kernlet reacts to changes as they happen, instead of checking at intervals"
		unbuffered  = "kernlet writes its whole log to stderr, without a buffer"
		noIptables  = "kernlet does not create iptables rules"
		deadKept    = "kernlet keeps the last exited instance of each container, and removes older ones"
		noCadvisor  = "it configures cAdvisor, which kernlet does not contain"
	)
	settings := []setting{
		noEffect("syncFrequency", "sync-frequency", text, eventDriven),
		noEffect("fileCheckFrequency", "file-check-frequency", text, eventDriven),
		noEffect("nodeStatusUpdateFrequency", "node-status-update-frequency", text,
			"kernlet updates the node's status as soon as it changes"),
		noEffect("volumeStatsAggPeriod", "volume-stats-agg-period", text, "kernlet measures volume usage on demand"),
		noEffect("configMapAndSecretChangeDetectionStrategy", "", text,
			"kernlet always watches the ConfigMaps and Secrets in volumes"),
		noEffect("contentType", "kube-api-content-type", text, "kernlet always uses protobuf with the API server"),
		noEffect("maxOpenFiles", "max-open-files", text,
			"kernlet raises its limit on open files to the hard limit that the service manager sets"),
		noEffect("hairpinMode", "hairpin-mode", text, "the CNI plugin configures hairpin traffic"),
		noEffect("makeIPTablesUtilChains", "make-iptables-util-chains", boolean, noIptables),
		noEffect("iptablesMasqueradeBit", "", exact, noIptables),
		noEffect("iptablesDropBit", "", exact, noIptables),
		noEffect("systemCgroups", "system-cgroups", text,
			"kernlet leaves system processes in the cgroups that the service manager gave them"),
		noEffect("cpuManagerReconcilePeriod", "cpu-manager-reconcile-period", text, eventDriven),
		noEffect("kernelMemcgNotification", "kernel-memcg-notification", boolean,
			"kernlet chooses how to detect memory pressure, whatever this setting says"),
		noEffect("containerLogMaxWorkers", "", exact, "kernlet rotates one log at a time"),
		noEffect("volumePluginDir", "volume-plugin-dir", text,
			"FlexVolume is not supported, and a pod that uses it is refused"),
		noEffect("", "experimental-mounter-path", text, "volumes are mounted by volume plugins, without an external mounter"),
		noEffect("", "cloud-config", text, "only the cloud providers that have left the kubelet read it"),
		noEffect("", "windows-service", boolean, "kernlet detects that it is running as a Windows service"),
		noEffect("", "windows-priorityclass", text, "kernlet keeps the priority that it is started with"),
		noEffect("", "pod-infra-container-image", text, "the sandbox image is set in the runtime's config"),
		noEffect("", "maximum-dead-containers", text, deadKept),
		noEffect("", "maximum-dead-containers-per-container", text, deadKept),
		noEffect("", "minimum-container-ttl-duration", text, deadKept),
		noEffect("showHiddenMetricsForVersion", "", text, "kernlet has no hidden metrics"),
		noEffect("enableContentionProfiling", "contention-profiling", boolean,
			"kernlet does not profile lock contention"),
		noEffect("enableDebugFlagsHandler", "", boolean, "kernlet has no `/debug/flags` endpoint"),
		noEffect("logging.flushFrequency", "log-flush-frequency", text, unbuffered),
		noEffect("logging.options.text.splitStream", "log-text-split-stream", boolean, unbuffered),
		noEffect("logging.options.text.infoBufferSize", "log-text-info-buffer-size", text, unbuffered),
		noEffect("logging.options.json.splitStream", "log-json-split-stream", boolean, unbuffered),
		noEffect("logging.options.json.infoBufferSize", "log-json-info-buffer-size", text, unbuffered),
		noEffect("logging.vmodule", "vmodule", opaque, "it sets log levels for the kubelet's source files"),
	}
	for _, flag := range []string{"enable-load-reader", "log-cadvisor-usage", "storage-driver-secure"} {
		settings = append(settings, noEffect("", flag, boolean, noCadvisor))
	}
	for _, flag := range []string{
		"application-metrics-count-limit", "boot-id-file", "container-hints", "containerd", "containerd-namespace",
		"event-storage-age-limit", "event-storage-event-limit", "global-housekeeping-interval",
		"housekeeping-interval", "machine-id-file",
		"storage-driver-buffer-duration", "storage-driver-db", "storage-driver-host", "storage-driver-password",
		"storage-driver-table", "storage-driver-user",
	} {
		settings = append(settings, noEffect("", flag, text, noCadvisor))
	}
	return settings
}

func refusedSettings() []setting {
	return []setting{
		refused("runOnce", "runonce", boolean, "kernlet has no run-once mode", "false"),
		refused("enableControllerAttachDetach", "enable-controller-attach-detach", boolean,
			"kernlet leaves attaching volumes to the attach/detach controller", "true"),
		refused("", "experimental-allocatable-ignore-eviction", boolean,
			"kernlet always subtracts the hard eviction thresholds from allocatable", "false"),
	}
}
