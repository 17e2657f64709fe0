// Package config reads kernlet's HCL file. Decoding is strict, every problem is reported with its
// file and line, and whatever the file leaves out has the kubelet's default.
//
// A field's hcl tag is its key, and its check tag names the rule in check.go that its value must meet.
package config

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Config is the whole file: one field per block.
type Config struct {
	Node          Node          `hcl:"node"`
	Pods          Pods          `hcl:"pods"`
	Runtime       Runtime       `hcl:"runtime"`
	Images        Images        `hcl:"images"`
	Cluster       Cluster       `hcl:"cluster"`
	StaticPods    StaticPods    `hcl:"static_pods"`
	Certificates  Certificates  `hcl:"certificates"`
	Server        Server        `hcl:"server"`
	Eviction      Eviction      `hcl:"eviction"`
	ContainerLogs ContainerLogs `hcl:"container_logs"`
	Shutdown      Shutdown      `hcl:"shutdown"`
	PodResources  PodResources  `hcl:"podresources"`
	PodsAPI       PodsAPI       `hcl:"pods_api"`
	Logging       Logging       `hcl:"logging"`
	Tracing       Tracing       `hcl:"tracing"`
	// Plugins holds the plugin blocks in the file's order. Plugins that are on by default are not listed.
	Plugins []Plugin
}

// Node describes the machine and its Node object.
type Node struct {
	// Name is the lower-cased host name unless the file gives one.
	Name        string            `hcl:"name" check:"subdomain"`
	RootDir     string            `hcl:"root_dir" check:"required,absolute"`
	Labels      map[string]string `hcl:"labels" check:"labels"`
	Annotations map[string]string `hcl:"annotations" check:"annotations"`
	// Taints are set at registration only, since a node may not taint itself later.
	Taints     []v1.Taint `hcl:"taints"`
	ProviderID string     `hcl:"provider_id"`
	// PodCIDR is for a standalone node; in a cluster the Node object's wins.
	PodCIDR        string          `hcl:"pod_cidr" check:"cidrs"`
	MaxPods        int             `hcl:"max_pods" check:"positive"`
	PodsPerCore    int             `hcl:"pods_per_core" check:"natural"`
	SystemReserved v1.ResourceList `hcl:"system_reserved" check:"reservable"`
	KubeReserved   v1.ResourceList `hcl:"kube_reserved" check:"reservable"`
	// EnforceAllocatable limits the cgroup of all pods to capacity minus the reservations.
	EnforceAllocatable bool `hcl:"enforce_allocatable"`
	// Each of these limits an existing cgroup to its reservation. Of the resources, only CPU is compressible.
	EnforceSystemReserved string `hcl:"enforce_system_reserved" check:"oneof=none compressible all"`
	EnforceKubeReserved   string `hcl:"enforce_kube_reserved" check:"oneof=none compressible all"`
	SystemReservedCgroup  string `hcl:"system_reserved_cgroup"`
	KubeReservedCgroup    string `hcl:"kube_reserved_cgroup"`
	// QoSReserved is the share of a class's requests that the classes below it may not use.
	QoSReserved map[v1.ResourceName]Threshold `hcl:"qos_reserved" check:"shares"`
	// The agent moves itself into AgentCgroup. Both cgroups are reported in the stats.
	AgentCgroup   string `hcl:"agent_cgroup" check:"cgroup"`
	RuntimeCgroup string `hcl:"runtime_cgroup" check:"cgroup"`
	CgroupRoot    string `hcl:"cgroup_root"`
	// CgroupDriver applies when the runtime does not name its own.
	CgroupDriver  string `hcl:"cgroup_driver" check:"oneof=cgroupfs systemd"`
	CgroupsPerQOS bool   `hcl:"cgroups_per_qos"`
	// OOMScoreAdj is the agent's own.
	OOMScoreAdj int `hcl:"oom_score_adj" check:"range=-1000 1000"`
	// ProtectKernelDefaults stops the agent where it would otherwise change a kernel setting.
	ProtectKernelDefaults bool `hcl:"protect_kernel_defaults"`
	FailSwapOn            bool `hcl:"fail_swap_on"`
	FailCgroupV1          bool `hcl:"fail_cgroup_v1"`
	// LockFile is held for as long as the agent runs.
	LockFile             string `hcl:"lock_file"`
	ExitOnLockContention bool   `hcl:"exit_on_lock_contention"`
}

// Pods holds what applies to every pod.
type Pods struct {
	CPUCFSQuota       bool          `hcl:"cpu_cfs_quota"`
	CPUCFSQuotaPeriod time.Duration `hcl:"cpu_cfs_quota_period" check:"between=1ms 1s"`
	// PIDLimit is per pod; -1 and 0 mean no limit.
	PIDLimit             int64    `hcl:"pid_limit" check:"range=-1 4194304"`
	AllowedUnsafeSysctls []string `hcl:"allowed_unsafe_sysctls"`
	// DefaultSysctls apply to each pod that has their namespace to itself, unless its spec sets them.
	DefaultSysctls map[string]string `hcl:"default_sysctls" check:"sysctls"`
	SeccompDefault bool              `hcl:"seccomp_default"`
	// SingleProcessOOMKill has cgroup v2 kill one process instead of the whole container.
	SingleProcessOOMKill bool          `hcl:"single_process_oom_kill"`
	UserNamespaceIDs     int64         `hcl:"user_namespace_ids" check:"range=65536 4294901760"`
	MaxRestartBackoff    time.Duration `hcl:"max_restart_backoff" check:"between=1s 5m"`
	// With Swap limited, a Burstable container's share of the swap is its share of the node's memory.
	Swap string `hcl:"swap" check:"oneof=none limited"`
	// ProtectMemory keeps the kernel from reclaiming the memory that pods have requested.
	ProtectMemory bool `hcl:"protect_memory"`
	// SELinuxMount says whether a volume that pods can share is mounted with their label by default.
	SELinuxMount string `hcl:"selinux_mount" check:"oneof=auto always never"`
	// MemoryThrottlingFactor says how far from its request to its limit a container is throttled. Zero means never.
	MemoryThrottlingFactor float64 `hcl:"memory_throttling_factor" check:"range=0 1"`
}

// Runtime locates the container runtime.
type Runtime struct {
	Endpoint string `hcl:"endpoint" check:"required,endpoint"`
	// ImageEndpoint equals Endpoint unless the file gives one.
	ImageEndpoint string `hcl:"image_endpoint" check:"endpoint"`
	// Timeout bounds every call but pulls and streams.
	Timeout time.Duration `hcl:"timeout" check:"positive"`
}

// Images bounds pulls and says where their credentials come from.
type Images struct {
	MaxParallelPulls int `hcl:"max_parallel_pulls" check:"positive"`
	// PullQPS of 0 means no limit.
	PullQPS                  float64 `hcl:"pull_qps" check:"natural"`
	PullBurst                int     `hcl:"pull_burst" check:"positive"`
	CredentialProviderConfig string  `hcl:"credential_provider_config"`
	CredentialProviderBinDir string  `hcl:"credential_provider_bin_dir"`
	// CredentialsVerification says which images on the node a pod may use only if it could have pulled them.
	//nolint:lll // a tag cannot be split
	CredentialsVerification string   `hcl:"credentials_verification" check:"oneof=never_verify never_verify_preloaded never_verify_allowlisted always_verify"`
	VerificationAllowlist   []string `hcl:"verification_allowlist" check:"repositories"`
}

// Cluster connects the node to an API server. Without Kubeconfig the node is standalone.
type Cluster struct {
	Kubeconfig          string   `hcl:"kubeconfig"`
	BootstrapKubeconfig string   `hcl:"bootstrap_kubeconfig"`
	DNS                 []string `hcl:"dns" check:"addresses"`
	Domain              string   `hcl:"domain" check:"domain"`
	// KubernetesLevel is the highest that the node reports. With auto it follows the control plane.
	KubernetesLevel string `hcl:"kubernetes_level" check:"oneof=auto 1.34 1.35 1.36 1.37"`
	// RecallPods runs pods from their last known specs if the agent starts while the API server is away.
	RecallPods bool `hcl:"recall_pods"`
	// Register creates the Node object; without it the node waits for someone else to.
	Register bool    `hcl:"register"`
	APIQPS   float64 `hcl:"api_qps" check:"positive"`
	APIBurst int     `hcl:"api_burst" check:"positive"`
	// EventQPS of 0 means no limit.
	EventQPS      float64       `hcl:"event_qps" check:"natural"`
	EventBurst    int           `hcl:"event_burst" check:"positive"`
	LeaseDuration time.Duration `hcl:"lease_duration" check:"between=1s 24h"`
	// StatusReportPeriod is how often an unchanged node status is written.
	StatusReportPeriod time.Duration `hcl:"status_report_period" check:"positive"`
	// StatusMaxImages of -1 means all.
	StatusMaxImages int `hcl:"status_max_images" check:"range=-1 100000"`
}

// StaticPods says where manifests come from.
type StaticPods struct {
	// Path is a folder or one file.
	Path string `hcl:"path"`
	URL  Secret `hcl:"url" check:"url"`
	// URLHeaders are each NAME: VALUE.
	URLHeaders     []Secret      `hcl:"url_headers" check:"headers"`
	URLCheckPeriod time.Duration `hcl:"url_check_period" check:"positive"`
}

// Certificates says which of the node's certificates come from the cluster's signers.
type Certificates struct {
	// Dir is pki under the root folder unless the file gives one.
	Dir           string `hcl:"dir"`
	RotateClient  bool   `hcl:"rotate_client"`
	RotateServing bool   `hcl:"rotate_serving"`
}

// Server is the kubelet's HTTPS API and its plain ports. A port of 0 turns its listener off.
type Server struct {
	Address         string   `hcl:"address" check:"required,addresses"`
	Port            int      `hcl:"port" check:"range=0 65535"`
	ReadOnlyPort    int      `hcl:"read_only_port" check:"range=0 65535"`
	HealthzAddress  string   `hcl:"healthz_address" check:"required,addresses"`
	HealthzPort     int      `hcl:"healthz_port" check:"range=0 65535"`
	TLSCertFile     string   `hcl:"tls_cert_file"`
	TLSKeyFile      string   `hcl:"tls_key_file"`
	TLSMinVersion   string   `hcl:"tls_min_version" check:"oneof=1.2 1.3"`
	TLSCipherSuites []string `hcl:"tls_cipher_suites" check:"ciphers"`
	TLSCurves       []string `hcl:"tls_curves" check:"curves"`
	ClientCAFile    string   `hcl:"client_ca_file"`
	AnonymousAuth   bool     `hcl:"anonymous_auth"`
	// TokenAuth has the API server review bearer tokens.
	TokenAuth            bool          `hcl:"token_auth"`
	TokenCacheTTL        time.Duration `hcl:"token_cache_ttl" check:"natural"`
	Authorization        string        `hcl:"authorization" check:"oneof=webhook always_allow"`
	AuthorizedCacheTTL   time.Duration `hcl:"authorized_cache_ttl" check:"natural"`
	UnauthorizedCacheTTL time.Duration `hcl:"unauthorized_cache_ttl" check:"natural"`
	// DebuggingHandlers are logs, exec, attach, port-forward and their like.
	DebuggingHandlers bool `hcl:"debugging_handlers"`
	SystemLogs        bool `hcl:"system_logs"`
	SystemLogQuery    bool `hcl:"system_log_query"`
	Profiling         bool `hcl:"profiling"`
	// StreamIdleTimeout of 0 leaves it to the runtime to close an idle stream.
	StreamIdleTimeout time.Duration `hcl:"stream_idle_timeout" check:"natural"`
}

// Eviction holds the pressure thresholds and garbage collection. Its maps are keyed by signal,
// such as memory.available.
type Eviction struct {
	// Hard replaces the default thresholds as a whole.
	Hard                     map[string]Threshold     `hcl:"hard" check:"signals"`
	Soft                     map[string]Threshold     `hcl:"soft" check:"signals"`
	SoftGracePeriod          map[string]time.Duration `hcl:"soft_grace_period" check:"signals"`
	MinimumReclaim           map[string]Threshold     `hcl:"minimum_reclaim" check:"signals"`
	MaxPodGracePeriod        time.Duration            `hcl:"max_pod_grace_period" check:"natural"`
	PressureTransitionPeriod time.Duration            `hcl:"pressure_transition_period" check:"natural"`
	// LocalStorageIsolation reports ephemeral-storage and enforces its limits.
	LocalStorageIsolation bool `hcl:"local_storage_isolation"`
	// ImageGCHighPercent of 100 turns collection by disk usage off.
	ImageGCHighPercent int           `hcl:"image_gc_high_percent" check:"range=0 100"`
	ImageGCLowPercent  int           `hcl:"image_gc_low_percent" check:"range=0 100"`
	ImageMinAge        time.Duration `hcl:"image_min_age" check:"natural"`
	// ImageMaxAge of 0 keeps unused images for as long as there is room.
	ImageMaxAge time.Duration `hcl:"image_max_age" check:"natural"`
}

// ContainerLogs says where containers' output goes and when it is rotated.
type ContainerLogs struct {
	Dir string `hcl:"dir" check:"required,absolute"`
	// LinkDir holds one symbolic link per container, for log shippers.
	LinkDir         string            `hcl:"link_dir" check:"required,absolute"`
	MaxSize         resource.Quantity `hcl:"max_size" check:"positive"`
	MaxFiles        int               `hcl:"max_files" check:"range=2 100000"`
	MonitorInterval time.Duration     `hcl:"monitor_interval" check:"positive"`
}

// Shutdown gives pods time to stop when the machine powers off. All zero turns that off.
type Shutdown struct {
	// GracePeriod is the total, of which the last CriticalGracePeriod belongs to critical pods.
	GracePeriod         time.Duration `hcl:"grace_period" check:"natural"`
	CriticalGracePeriod time.Duration `hcl:"critical_grace_period" check:"natural"`
	// ByPriority replaces those two: each key is the lowest pod priority that gets its period.
	ByPriority map[int32]time.Duration `hcl:"by_priority"`
}

// PodResources is the podresources gRPC API.
type PodResources struct {
	// Endpoint is a unix:// or npipe:// URL. Unless the file gives one it is the kubelet's.
	Endpoint string  `hcl:"endpoint" check:"endpoint"`
	QPS      float64 `hcl:"qps" check:"positive"`
	Burst    int     `hcl:"burst" check:"positive"`
}

// PodsAPI is the gRPC API that lists and watches the node's pods.
type PodsAPI struct {
	Enabled bool `hcl:"enabled"`
	// Endpoint is a unix:// or npipe:// URL. Unless the file gives one it is the kubelet's.
	Endpoint string `hcl:"endpoint" check:"endpoint"`
}

// Logging is the agent's own log.
type Logging struct {
	Level  string `hcl:"level" check:"oneof=trace debug info warn error"`
	Format string `hcl:"format" check:"oneof=text json"`
}

// Tracing sends OpenTelemetry spans to a collector, if it has an endpoint.
type Tracing struct {
	// Endpoint is the HOST:PORT of an OTLP gRPC receiver without TLS, or a unix: URL.
	Endpoint string `hcl:"endpoint" check:"collector"`
	// PodsPerMillion is how many pods are traced.
	PodsPerMillion int `hcl:"pods_per_million" check:"range=0 1000000"`
}
