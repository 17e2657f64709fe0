package agent

import (
	"context"
	"crypto/tls"
	"net"
	"path/filepath"
	"strconv"
	"time"

	"github.com/kernlet/kernlet/core/config"
	"github.com/kernlet/kernlet/core/control"
	"github.com/kernlet/kernlet/core/internal/cluster/certs"
	"github.com/kernlet/kernlet/core/internal/serve/podsapi"
	"github.com/kernlet/kernlet/core/internal/serve/server"
)

// newServer opens the ports. The parts that need the runtime add their handlers later.
func (a *agent) newServer(ctx context.Context, cluster clusterParts, pods podParts) (*server.Server, error) {
	c := a.config
	serving, err := certs.NewServing(certs.ServingOptions{
		Node: c.Node.Name, Dir: c.Certificates.Dir, CertFile: c.Server.TLSCertFile, KeyFile: c.Server.TLSKeyFile,
		Rotate: c.Certificates.RotateServing, WatchNode: cluster.node.WatchResolved, Client: cluster.client,
		Log: a.log.Named("certs"), Metrics: a.metrics,
	})
	if err != nil {
		return nil, err
	}
	a.metrics.MustRegister(buildInfo(a.options.Release, cluster.node.Level), control.WaitMetrics(pods.pool.Views))
	options := server.Options{
		Address:         hostPort(c.Server.Address, c.Server.Port),
		HealthzAddress:  hostPort(c.Server.HealthzAddress, c.Server.HealthzPort),
		ReadOnlyAddress: hostPort(c.Server.Address, c.Server.ReadOnlyPort), StreamIdleTimeout: c.Server.StreamIdleTimeout,
		TLS: tlsConfig(c), Debugging: c.Server.DebuggingHandlers, Profiling: c.Server.Profiling,
		Access: server.Access{
			Node: c.Node.Name, Client: cluster.client, ClientCAFile: c.Server.ClientCAFile, Anonymous: c.Server.AnonymousAuth,
			Tokens: c.Server.TokenAuth, AlwaysAllow: c.Server.Authorization == "always_allow",
			TokenTTL: c.Server.TokenCacheTTL, AllowedTTL: c.Server.AuthorizedCacheTTL, DeniedTTL: c.Server.UnauthorizedCacheTTL,
		},
		Pods: pods.statuses, Runtime: a.runtime.Runtime, RuntimeTimeout: max(c.Runtime.Timeout, time.Second),
		CheckpointDir: filepath.Join(c.Node.RootDir, "checkpoints"),
		Configz:       a.options.Configz, Metrics: a.metrics, Log: a.log.Named("server"), Starting: a.startup.Err,
		Flags: a.options.Flags, Version: func() string { return cluster.node.Node().Status.NodeInfo.KubeletVersion },
	}
	options.TLS.GetCertificate = serving.Certificate
	if c.Server.SystemLogs {
		options.SystemLogDir = config.SystemLogDir
	}
	if c.Server.SystemLogQuery {
		options.Journalctl = "journalctl"
	}
	ports, err := server.New(options)
	if err != nil {
		return nil, err
	}
	if err := ports.Listen(ctx); err != nil {
		return nil, err
	}
	a.start(endless(serving.Run))
	a.start(ports.Serve)
	a.servePodsAPI(ctx, pods)
	return ports, nil
}

// servePodsAPI only warns of a socket that it cannot open, since no pod depends on it.
func (a *agent) servePodsAPI(ctx context.Context, pods podParts) {
	if !a.config.PodsAPI.Enabled {
		return
	}
	api, err := podsapi.Listen(ctx, podsapi.Options{
		Endpoint: a.config.PodsAPI.Endpoint, Pods: pods.statuses, Ready: pods.pool.SourcesReady, Metrics: a.metrics,
	})
	if err != nil {
		a.log.Warn("the pods API is not served; set another pods_api.endpoint", "error", err)
		return
	}
	a.start(api.Serve)
}

func tlsConfig(c *config.Config) *tls.Config {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.Server.TLSMinVersion == "1.3" {
		settings.MinVersion = tls.VersionTLS13
	}
	for _, name := range c.Server.TLSCipherSuites {
		id, _ := config.CipherSuite(name)
		settings.CipherSuites = append(settings.CipherSuites, id)
	}
	for _, name := range c.Server.TLSCurves {
		id, _ := config.Curve(name)
		settings.CurvePreferences = append(settings.CurvePreferences, id)
	}
	return settings
}

func hostPort(host string, port int) string {
	if port == 0 {
		return ""
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}
