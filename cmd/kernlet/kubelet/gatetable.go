package kubelet

// fixedGates returns the gates of Kubernetes 1.34 to 1.37 for which kernlet behaves as with one of the two values.
func fixedGates() []gate {
	return []gate{
		always("AllowDNSOnlyNodeCSR", settled, "asks for a serving certificate even if the node has no IP address"),
		always("AtomicWriteVolumeUserFields", alpha, "sets the owner that a pod gives the files of a volume"),
		always("ClusterTrustBundleProjection", settled, "serves `clusterTrustBundle` projections"),
		always("ComponentFlagz", beta, "serves `/flagz`"),
		always("ComponentSLIs", settled, "serves `/metrics/slis`"),
		always("ComponentStatusz", beta, "serves `/statusz`"),
		always("ContainerCheckpoint", beta, "serves `/checkpoint` with the other debugging handlers"),
		always("ContainerRestartRules", beta, "follows a container's own restart policy and rules"),
		always("ContainerStopSignals", alpha, "passes `lifecycle.stopSignal` to the runtime"),
		always("CSIServiceAccountTokenSecrets", settled, "passes tokens as secrets to a CSI driver that asks for that"),
		always("DisableCPUQuotaWithExclusiveCPUs", settled, "sets no CFS quota for a container with exclusive CPUs"),
		always("DisableNodeKubeProxyVersion", settled, "leaves `kubeProxyVersion` out of the node's status"),
		always("DRAConsumableCapacity", beta, "prepares shared devices"),
		always("DRAExtendedResource", settled, "prepares the claims that stand for extended resources"),
		always("DynamicResourceAllocation", settled, "prepares resource claims"),
		always("EmptyDirVolumeMode", alpha, "sets the `mode` of an `emptyDir`"),
		always("EnvFiles", beta, "reads variables from `fileKeyRef`"),
		always("ExecProbeTimeout", settled,
			"fails an `exec` probe that runs past its `timeoutSeconds`, so raise that for a slow probe"),
		always("ExtendWebSocketsToKubelet", beta, "translates WebSocket streams for the runtime"),
		always("GRPCContainerProbeTLS", alpha, "uses TLS for a gRPC probe that asks for it"),
		always("H2CContainerProbe", alpha, "uses HTTP/2 for a probe that asks for it"),
		always("HostnameOverride", settled, "follows `hostnameOverride`"),
		always("HugepageAwareEviction", beta,
			"leaves huge pages out of `memory.available`, so lower a threshold that was raised to allow for them"),
		always("ImageVolume", settled, "mounts image volumes"),
		always("InPlacePodLevelResourcesVerticalScaling", beta, "resizes pod-level resources"),
		always("InPlacePodVerticalScaling", settled, "resizes running pods"),
		always("InPlacePodVerticalScalingInitContainers", settled, "resizes init containers"),
		always("KubeletCgroupDriverFromCRI", settled, "uses the cgroup driver that the runtime names"),
		always("KubeletFineGrainedAuthz", settled,
			"accepts permission for `nodes/pods`, `nodes/healthz` and `nodes/configz`"),
		always("KubeletInUserNamespace", beta, "reports whether it runs in a user namespace"),
		always("KubeletPodResourcesDynamicResources", settled, "lists resource claims in the podresources API"),
		always("KubeletPodResourcesGet", settled, "serves `Get` in the podresources API"),
		always("KubeletPodResourcesListUseActivePods", settled, "leaves pods that have ended out of the podresources API"),
		always("KubeletPSI", settled, "reports pressure stall information"),
		always("KubeletSeparateDiskGC", beta, "watches the filesystems of images and of containers separately"),
		always("KubeletServiceAccountTokenForCredentialProviders", beta,
			"gives a token to a credential provider with `tokenAttributes`"),
		always("MutableCSINodeAllocatableCount", settled,
			"refreshes a CSI driver's volume limit if the driver asks for that"),
		always("NativeHistograms", beta, "serves native histograms to a scraper that asks for them"),
		always("NodeDeclaredFeatures", settled, "reports `declaredFeatures`"),
		always("PodCertificateRequest", settled, "serves `podCertificate` projections"),
		always("PodLevelResources", beta, "applies pod-level resources"),
		always("PodLevelResourcesFixKubeletQOSClass", beta,
			"takes the QoS class from the containers if the pod-level resources are empty"),
		always("PodLifecycleSleepAction", settled, "runs `sleep` hooks"),
		always("PodLogsQuerySplitStreams", alpha, "can serve a container's stdout or stderr alone"),
		always("PodObservedGenerationTracking", settled, "reports `observedGeneration`"),
		always("PodReadyToStartContainersCondition", settled, "reports the `PodReadyToStartContainers` condition"),
		always("PreventStaticPodAPIReferences", beta, "refuses a static pod that refers to an API object"),
		always("RecoverVolumeExpansionFailure", settled, "reports a volume's expansion in `allocatedResourceStatuses`"),
		always("RecursiveReadOnlyMounts", settled, "follows `recursiveReadOnly`"),
		always("ReloadKubeletClientCAFile", beta, "reads the client CA file again when it changes"),
		always("ReloadKubeletServerCertificateFile", beta, "reads the serving certificate again when it changes"),
		always("ResourceHealthStatus", beta, "reports the health of a pod's devices"),
		always("ResourceHealthStatusMessage", beta, "reports the message that a driver gives with a device's health"),
		always("RestartAllContainersOnContainerExits", beta, "follows the restart rule `RestartAllContainers`"),
		always("SELinuxChangePolicy", settled, "follows `seLinuxChangePolicy`"),
		always("SELinuxMountReadWriteOncePod", settled,
			"mounts a `ReadWriteOncePod` volume with the pod's SELinux label where its driver allows that"),
		always("SidecarContainers", settled, "runs sidecars"),
		always("SizeMemoryBackedVolumes", settled, "limits the size of an `emptyDir` in memory"),
		always("SupplementalGroupsPolicy", settled, "follows `supplementalGroupsPolicy`"),
		always("SystemdWatchdog", settled, "notifies systemd's watchdog if the unit has one"),
		always("TaintTolerationComparisonOperators", alpha, "follows the toleration operators `Lt` and `Gt`"),
		always("UserNamespacesSupport", settled, "gives a pod with `hostUsers: false` a user namespace"),
		always("WindowsGracefulNodeShutdown", beta, "stops pods when Windows shuts down, if it has a grace period for that"),

		never("AllowOverwriteTerminationGracePeriodSeconds", settled,
			"never gives an evicted pod more than its own grace period"),
		never("ChangeContainerStatusOnKubeletRestart", settled, "keeps ready containers ready when it restarts"),
		never("CRIListStreaming", alpha, "lists containers and images in single calls"),
		never("CSIVolumeHealth", alpha, "does not report the health of volumes"),
		never("DRANodeAllocatableResources", alpha, "does not count CPU or memory that comes from a resource claim"),
		never("DRAOptionalNodeOperations", alpha, "calls a driver on the node for every claim"),
		never("DRAWorkloadResourceClaims", beta, "prepares only claims that are reserved for the pod itself"),
		never("GitRepoVolumeDriver", settled, "has no bundled plugin for `gitRepo` volumes"),
		never("ImageVolumeWithDigest", alpha, "does not report the digest of an image volume"),
		never("InPlacePodVerticalScalingExclusiveCPUs", alpha, "does not resize the CPU of a container with exclusive CPUs"),
		never("InPlacePodVerticalScalingExclusiveMemory", alpha, "does not resize memory that is set aside on NUMA nodes"),
		never("InPlacePodVerticalScalingMemoryBackedVolumes", alpha, "does not resize an `emptyDir` in memory"),
		never("InPlacePodVerticalScalingSchedulerPreemption", alpha,
			"does not leave preemption for a resize to the scheduler"),
		never("KubeletAllocatedPodsEndpoint", alpha, "does not serve `/allocatedPods`"),
		never("LocalStorageCapacityIsolationFSQuotaMonitoring", beta, "measures volumes without filesystem quotas"),
		never("PodAndContainerStatsFromCRI", beta,
			"reads the usage of pods from their cgroups, and serves its own set of cAdvisor's series"),
		never("PodLevelResourceManagers", beta, "gives a pod with pod-level resources no CPUs or memory of its own"),
		never("ReduceDefaultCrashLoopBackOffDecay", alpha,
			"starts the crash back-off at 10 s; `crashLoopBackOff.maxContainerRestartPeriod` shortens it"),
		never("RuntimeClassInImageCriApi", alpha, "pulls an image in the same way for every runtime class"),
		never("UserNamespacesHostNetworkSupport", alpha, "refuses a pod with both `hostNetwork` and `hostUsers: false`"),
		never("VolumeBindMountOptions", alpha, "refuses a pod with `bindMountOptions`"),
		never("WindowsCPUAndMemoryAffinity", alpha, "does not pin CPUs or memory"),
	}
}

// mootGates only permit a setting, which the table of settings answers for, or choose between the kubelet's internals.
const mootGates = `
	AtomicFIFO ClientsAllowCARotation ClientsAllowCBOR ClientsAllowTLSCacheGC ClientsPreferCBOR ContextualLogging
	CPUManagerPolicyAlphaOptions CPUManagerPolicyBetaOptions CPUManagerPolicyOptions CSIMigrationPortworx
	CustomCPUCFSQuotaPeriod DefaultPodSysctls EventedPLEG GracefulNodeShutdown
	GracefulNodeShutdownBasedOnPodPriority ImageMaximumGCAge InformerResourceVersion InOrderInformers
	InOrderInformersBatchProcess InPlacePodVerticalScalingAllocatedStatus
	InTreePluginPortworxUnregister KubeletCrashLoopBackOffMax
	KubeletRegistrationGetOnExistsOnly KubeletTracing LoggingAlphaOptions LoggingBetaOptions MemoryManager NodeLogQuery
	NodeSwap PLEGOnDemandRelist QOSReserved RotateKubeletServerCertificate
	TopologyManagerPolicyAlphaOptions TopologyManagerPolicyBetaOptions TopologyManagerPolicyOptions
	UnlockWhileProcessingFIFO WatchListClient WindowsHostNetwork`

// foreignGates are for other components. A cluster often gives all of its components one list.
const foreignGates = `
	AggregatedDiscoveryRemoveBetaType AllowInsecureKubeletCertificateSigningRequests AllowParsingUserUIDFromCertAuth
	AllowServiceExternalIPs AllowServiceLBStatusOnNonLB AllowUnsafeMalformedObjectDeletion
	AnonymousAuthConfigurableEndpoints AnyVolumeDataSource APIResponseCompression APIServerIdentity APIServerTracing
	APIServerWebhookAuthenticationToken APIServingWithRoutine AuthorizeNodeWithSelectors
	AuthorizePodWebsocketUpgradeCreatePermission AuthorizeWithSelectors BtreeWatchCache CBORServingAndStorage
	ClearingNominatedNodeNameAfterBinding CloudControllerManagerWatchBasedRoutesReconciliation
	CloudControllerManagerWebhook ClusterTrustBundle CompositePodGroup ConcurrentWatchObjectDecode
	ConsistentListFromCache ConsistentListFromCacheSkipTimeoutFallback ConstrainedImpersonation
	ControllerManagerReleaseLeaderElectionLockOnExit CoordinatedLeaderElection CRDObservedGenerationTracking
	CRDValidationRatcheting CronJobsScheduledAnnotation CrossNamespaceVolumeDataSource CustomResourceFieldSelectors
	DeclarativeValidation DeclarativeValidationBeta DeclarativeValidationTakeover
	DeploymentReplicaSetTerminatingReplicas DetectCacheInconsistency DisableAllocatorDualWrite DRAAdminAccess
	DRADerivedAttributes DRADeviceBindingConditions DRADeviceCompatibilityGroups DRADeviceTaintRules DRADeviceTaints
	DRAFractionalCapacityRange DRAListTypeAttributes DRAPartitionableDevices DRAPartitionableDevicesType
	DRAPrioritizedList DRAResourceClaimDeviceStatus DRAResourceClaimGranularStatusAuthorization DRAResourcePoolStatus
	DRASchedulerFilterTimeout EtcdRangeStream EvictionRequestAPI ExcludeAdmissionWebhookVirtualResources
	ExternalServiceAccountTokenSigner GenericWorkload HonorPVReclaimPolicy HPAConfigurableTolerance HPAGeneration
	HPAOptimizedSelectorStore HPAScaleToZero InterPodAffinityHostnameFastPath JobBackoffLimitPerIndex JobManagedBy
	JobPodReplacementPolicy JobSuccessPolicy KMSv1 KubeProxyIPVS KubeProxyNFTablesLocalhostNodePorts
	ListFromCacheSnapshot LoadBalancerIPMode LogarithmicScaleDown ManifestBasedAdmissionControlConfig
	MatchLabelKeysInPodAffinity MatchLabelKeysInPodTopologySpread MatchLabelKeysInPodTopologySpreadSelectorMerge
	MaxUnavailableStatefulSet MultiCIDRServiceAllocator MutablePodResourcesForSuspendedJobs MutablePVNodeAffinity
	MutableSchedulingDirectivesForSuspendedJobs MutatingAdmissionPolicy NFTablesNetlink NFTablesProxyMode
	NodeControllerLeaseCircuitBreaker NodeInclusionPolicyInPodTopologySpread NodeLifecycleConditions
	NominatedNodeNameForExpectation OpenAPIEnums OpportunisticBatching OrderedNamespaceDeletion
	PersistentVolumeClaimUnusedSinceTime PodDeletionCost PodGroupPreemptionPolicy PodIndexLabel
	PodLevelResourcesFixDefaulting PodLifecycleSleepActionAllowZero PodSchedulingReadiness PodTopologyLabelsAdmission
	PortForwardWebsockets PreferSameTrafficDistribution ProbeHostPodSecurityStandards ProcMountType
	RelaxedDNSSearchValidation RelaxedEnvironmentVariableValidation RelaxedServiceNameValidation RemoteRequestHeaderUID
	ResilientWatchCacheInitialization RetryGenerateName SchedulerAsyncAPICalls SchedulerAsyncPreemption
	SchedulerPopFromBackoffQ SchedulerPreQueueingHints SchedulerQueueingHints SeparateCacheWatchRPC
	SeparateTaintEvictionController ServiceAccountNodeAudienceRestriction ServiceAccountTokenJTI
	ServiceAccountTokenNodeBinding ServiceAccountTokenNodeBindingValidation ServiceAccountTokenPodNodeInfo
	ServiceCIDRStatusFieldWiping ServiceTrafficDistribution ShardedListAndWatch SizeBasedListCostEstimate
	StaleControllerConsistencyDaemonSet StaleControllerConsistencyHPA StaleControllerConsistencyJob
	StaleControllerConsistencyReplicaSet StaleControllerConsistencyStatefulSet StatefulSetAutoDeletePVC
	StatefulSetRecreateStrategy StatefulSetSemanticRevisionComparison StorageCapacityScoring StorageNamespaceIndex
	StorageVersionAPI StorageVersionHash StorageVersionMigrator StreamingCollectionEncodingToJSON
	StreamingCollectionEncodingToProtobuf StrictCostEnforcementForVAP StrictCostEnforcementForWebhooks
	StrictIPCIDRValidation StructuredAuthenticationConfiguration StructuredAuthenticationConfigurationEgressSelector
	StructuredAuthenticationConfigurationJWKSMetrics StructuredAuthorizationConfiguration
	TokenRequestServiceAccountUIDValidation TopologyAwareHints TopologyAwareWorkloadScheduling
	TranslateStreamCloseWebsocketRequests UnauthenticatedHTTP2DOSMitigation UnknownVersionInteroperabilityProxy
	UserNamespacesPodSecurityStandards VolumeAttributesClass VolumeLimitScaling WatchCacheInitializationPostStartHook
	WatchFromStorageWithoutResourceVersion WatchList WatchListCompression WebhookRoundTripLoadBalancing WinDSR
	WinOverlay WorkloadWithJob`
