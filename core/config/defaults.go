package config

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Default returns the settings of an empty file, before Complete.
func Default() *Config {
	return &Config{
		Node: Node{
			RootDir: DefaultRootDir, MaxPods: 110, EnforceAllocatable: hasCgroups,
			CgroupDriver: "cgroupfs", CgroupsPerQOS: hasCgroups, OOMScoreAdj: -999,
			EnforceSystemReserved: "none", EnforceKubeReserved: "none",
		},
		Pods: Pods{
			CPUCFSQuota: true, CPUCFSQuotaPeriod: 100 * time.Millisecond, PIDLimit: -1,
			UserNamespaceIDs: 65536, MaxRestartBackoff: 5 * time.Minute, Swap: "none", SELinuxMount: "auto",
		},
		Runtime: Runtime{Endpoint: defaultRuntimeEndpoint, Timeout: 2 * time.Minute},
		Images:  Images{MaxParallelPulls: 4, PullQPS: 5, PullBurst: 10, CredentialsVerification: "never_verify_preloaded"},
		Cluster: Cluster{
			KubernetesLevel: "auto",
			RecallPods:      true, Register: true, APIQPS: 50, APIBurst: 100, EventQPS: 50, EventBurst: 100,
			LeaseDuration: 40 * time.Second, StatusReportPeriod: 5 * time.Minute, StatusMaxImages: 50,
		},
		StaticPods: StaticPods{URLCheckPeriod: 20 * time.Second},
		Server: Server{
			Address: "0.0.0.0", Port: 10250, HealthzAddress: "127.0.0.1", HealthzPort: 10248, TLSMinVersion: "1.2",
			TokenAuth: true, TokenCacheTTL: 2 * time.Minute,
			Authorization: "webhook", AuthorizedCacheTTL: 5 * time.Minute, UnauthorizedCacheTTL: 30 * time.Second,
			DebuggingHandlers: true, SystemLogs: true,
		},
		Eviction: Eviction{
			Hard: defaultHardEviction(), PressureTransitionPeriod: 5 * time.Minute, LocalStorageIsolation: true,
			ImageGCHighPercent: 85, ImageGCLowPercent: 80, ImageMinAge: 2 * time.Minute,
		},
		ContainerLogs: ContainerLogs{
			Dir: filepath.Join(SystemLogDir, "pods"), LinkDir: filepath.Join(SystemLogDir, "containers"),
			MaxSize: resource.MustParse("10Mi"), MaxFiles: 5, MonitorInterval: 10 * time.Second,
		},
		PodResources: PodResources{QPS: 100, Burst: 10},
		PodsAPI:      PodsAPI{Enabled: true},
		Logging:      Logging{Level: "info", Format: "text"},
		Tracing:      Tracing{PodsPerMillion: 1_000_000},
	}
}

// Complete fills in the defaults that follow from other settings or from the machine.
// Load and Parse call it.
func (c *Config) Complete() {
	if c.Node.Name == "" {
		host, _ := os.Hostname() // Check reports a name that stays empty
		c.Node.Name = strings.ToLower(strings.TrimSpace(host))
	}
	c.Runtime.ImageEndpoint = cmp.Or(c.Runtime.ImageEndpoint, c.Runtime.Endpoint)
	c.Certificates.Dir = cmp.Or(c.Certificates.Dir, filepath.Join(c.Node.RootDir, "pki"))
	c.PodResources.Endpoint = cmp.Or(c.PodResources.Endpoint, defaultPodResourcesEndpoint(c.Node.RootDir))
	c.PodsAPI.Endpoint = cmp.Or(c.PodsAPI.Endpoint, defaultPodsAPIEndpoint(c.Node.RootDir))
}
