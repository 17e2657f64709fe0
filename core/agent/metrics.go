package agent

import (
	"runtime"
	"runtime/debug"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kernlet/kernlet/core/internal/cluster/node"
)

// buildInfo is read at each scrape, because the node's level follows the control plane's.
func buildInfo(release string, level func() node.Level) prometheus.Collector {
	settings := map[string]string{}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			settings[setting.Key] = setting.Value
		}
	}
	desc := prometheus.NewDesc("kubernetes_build_info", "The version of Kubernetes that the node reports, and the build.",
		[]string{"minor", "git_version"}, prometheus.Labels{
			"major": "1", "git_commit": settings["vcs.revision"], "build_date": settings["vcs.time"],
			"git_tree_state": map[string]string{"true": "dirty", "false": "clean"}[settings["vcs.modified"]],
			"go_version":     runtime.Version(), "compiler": runtime.Compiler,
			"platform": runtime.GOOS + "/" + runtime.GOARCH,
		})
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		now := level()
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, 1, strconv.Itoa(int(now)), now.Version(release))
	})
}
