package agent

import (
	"runtime"
	"slices"
	"time"

	"github.com/kernlet/kernlet/core/config"
	"github.com/kernlet/kernlet/core/control"
	"github.com/kernlet/kernlet/core/control/redact"
	"github.com/kernlet/kernlet/core/internal/runtime/credentials"
)

// support gives the control socket what a support bundle needs.
func (a *agent) support(cluster clusterParts, plugins *config.PluginSecrets) control.Support {
	started := time.Now()
	return control.Support{
		Log: a.options.RecentLog, Config: func() []byte { return PublicConfig(a.config) },
		Versions: func() control.Versions {
			info := cluster.node.Node().Status.NodeInfo
			info.MachineID, info.SystemUUID = "", "" // systemd asks that a machine's ID be kept confidential
			return control.Versions{Kernlet: a.options.Release, Go: runtime.Version(), Started: started, Node: info}
		},
		Secrets: func() []string {
			return slices.Concat(cluster.objects.SecretValues(), plugins.Values(), a.config.Secrets(),
				credentials.DockerConfigTexts(a.config.Node.RootDir))
		},
	}
}

// PublicConfig returns a config as HCL, without what may be a credential.
func PublicConfig(c *config.Config) []byte { return c.PublicHCL(redact.Hidden) }
