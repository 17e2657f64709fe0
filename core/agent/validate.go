package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/kernlet/kernlet/core/config"
	"github.com/kernlet/kernlet/core/internal/plugin/pluginhost"
	"github.com/kernlet/kernlet/core/internal/plugin/volumes"
	"github.com/kernlet/kernlet/core/internal/pod/admit"
	"github.com/kernlet/kernlet/core/internal/runtime/credentials"
	"github.com/kernlet/kernlet/core/internal/source"
)

// Findings is what Validate has to say besides errors.
type Findings struct {
	Pods     int
	Warnings []config.Problem
	// PluginWarnings are about blocks that have no effect.
	PluginWarnings []error
}

// Validate checks a config file, the plugins.d beside it, the plugins' settings and manifests.
// It goes on past each problem, as far as it can.
func Validate(ctx context.Context, path string, manifests []string) (found Findings, _ error) {
	c, err := config.Load(path)
	problems := []error{err}
	// Unless every plugin has answered, any volume type may be served.
	served := func(string) bool { return true }
	if c != nil {
		_, loginErr := credentials.New(credentialOptions(c))
		options := pluginOptions(c, hclog.NewNullLogger(), prometheus.NewRegistry())
		dir, dirErr := config.PluginDir(path)
		specs, folderErr := pluginFolder(dir, &config.PluginSecrets{}).Read()
		specs = append(pluginSpecs(c.Plugins), specs...)
		provided, pluginErr := pluginhost.Validate(ctx, options, specs)
		pluginErr, found.PluginWarnings = errors.Join(dirErr, folderErr, pluginErr), pluginhost.Warnings(options, specs)
		if err == nil && pluginErr == nil {
			served = volumes.Served(provided[pluginhost.Volume], c.Cluster.Kubeconfig == "")
		}
		problems, found.Warnings = append(problems, loginErr, pluginErr), append(c.MissingFiles(), unusableFiles(c)...)
	} else {
		c = config.Default()
		c.Node.Name = "node"
	}
	rules := admit.HostRules(c.Pods.AllowedUnsafeSysctls)
	check := source.Check{Node: c.Node.Name, Objection: func(pod *v1.Pod) string {
		if err := volumes.CheckTypes(pod, served); err != nil {
			return err.Error()
		}
		return rules.Objection(pod)
	}}
	found.Pods, err = check.Run(manifests, c.StaticPods.Path)
	return found, errors.Join(append(problems, err)...)
}

// unusableFiles tries the files that are there. A bootstrap replaces a kubeconfig that is of no use.
func unusableFiles(c *config.Config) (problems []config.Problem) {
	try := func(key string, load func() error, paths ...string) {
		for _, path := range paths {
			if _, err := os.Stat(path); err != nil {
				return
			}
		}
		if err := load(); err != nil {
			problems = append(problems, config.Problem{Key: key, Message: err.Error()})
		}
	}
	if cluster := c.Cluster; cluster.BootstrapKubeconfig == "" {
		try("cluster.kubeconfig", func() error {
			_, err := OpenAPI(cluster.Kubeconfig, c.Certificates.Dir)
			return err
		}, cluster.Kubeconfig)
	}
	try("server.client_ca_file", func() error {
		_, err := certutil.NewPool(c.Server.ClientCAFile)
		return err
	}, c.Server.ClientCAFile)
	try("server.tls_cert_file", func() error {
		_, err := tls.LoadX509KeyPair(c.Server.TLSCertFile, c.Server.TLSKeyFile)
		return err
	}, c.Server.TLSCertFile, c.Server.TLSKeyFile)
	return problems
}
