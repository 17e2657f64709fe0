package certs

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	certificatesv1 "k8s.io/api/certificates/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/connrotation"

	"github.com/kernlet/kernlet/core/internal/cluster/kube"
	"github.com/kernlet/kernlet/core/internal/sys/checkpoint"
	"github.com/kernlet/kernlet/core/textfile"
)

const rotatedClientFile = "kubelet-client-current.pem"

// ClientOptions configures the node's identity towards the API server.
type ClientOptions struct {
	Node, Dir  string
	Kubeconfig string
	// Bootstrap is a kubeconfig good only for asking for a certificate. It is used while Kubeconfig
	// is unusable or its certificate has expired. A missing Kubeconfig is then written.
	Bootstrap string
	Rotate    bool
	Log       hclog.Logger
	Metrics   prometheus.Registerer
}

// Client is the node's identity towards the API server.
type Client struct {
	options ClientOptions
	config  *rest.Config
	// renewer is nil where the kubeconfig's credentials are used as they are.
	renewer *renewer
}

// NewClient reads the kubeconfig and makes no call: static pods must not wait for the API server.
// Until a bootstrap has finished, every request through Config fails.
func NewClient(options ClientOptions) (*Client, error) {
	c := &Client{options: options}
	base, err := readKubeconfig(options.Kubeconfig)
	joining := err != nil && options.Bootstrap != ""
	if unusable := err; joining {
		if base, err = readKubeconfig(options.Bootstrap); err != nil {
			return nil, fmt.Errorf("%w; and the bootstrap %w", unusable, err)
		}
		options.Log.Info("asking for a client certificate with the bootstrap kubeconfig", "because", unusable)
	}
	if err != nil {
		return nil, err
	}
	c.config = base
	if !joining && (len(base.CertData) == 0 && base.CertFile == "" || !options.Rotate && options.Bootstrap == "") {
		return c, nil
	}
	c.renewer = &renewer{
		node: options.Node, signer: certificatesv1.KubeAPIServerClientKubeletSignerName,
		usage: certificatesv1.UsageClientAuth, client: c.requester, log: options.Log,
		path: filepath.Join(options.Dir, rotatedClientFile),
	}
	c.renewer.export(options.Metrics, "client", "kubelet_certificate_manager_client_expiration_renew_errors")
	if !joining {
		if err := c.adopt(rest.CopyConfig(base)); err != nil {
			return nil, err
		}
	}
	return c, c.connect(base)
}

// Current reads a kubeconfig and changes nothing. If dir holds a rotated certificate, that replaces the kubeconfig's.
func Current(kubeconfig, dir string) (*rest.Config, error) {
	config, err := readKubeconfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	rotated := filepath.Join(dir, rotatedClientFile)
	if _, err := os.Stat(rotated); dir != "" && err == nil && len(config.CertData)+len(config.CertFile) > 0 {
		config.CertFile, config.KeyFile, config.CertData, config.KeyData = rotated, rotated, nil, nil
	}
	return config, nil
}

// Config returns the connection's settings, which go on working across rotations.
func (c *Client) Config() *rest.Config { return rest.CopyConfig(c.config) }

// Run bootstraps and rotates the certificate until ctx ends, or returns when there is nothing to do.
func (c *Client) Run(ctx context.Context) {
	switch {
	case c.renewer == nil:
	case c.options.Rotate:
		c.renewer.rotate(ctx, names{})
	case !unexpired(c.renewer.current.Load()):
		c.renewer.obtain(ctx, names{})
	}
}

// adopt starts from the newer of the stored certificate and the kubeconfig's.
func (c *Client) adopt(base *rest.Config) error {
	stored, _ := loadPair(c.renewer.path, c.renewer.path) // a damaged one is replaced
	c.renewer.current.Store(stored)
	err := rest.LoadTLSFiles(base)
	given, pairErr := tls.X509KeyPair(base.CertData, base.KeyData)
	switch err = cmp.Or(err, pairErr); {
	case err != nil && stored == nil && c.options.Bootstrap == "":
		return fmt.Errorf("%s: its client certificate: %w", c.options.Kubeconfig, err)
	case err == nil && (stored == nil || given.Leaf.NotBefore.After(stored.Leaf.NotBefore)):
		c.renewer.current.Store(&given)
		// kubeadm looks for this file, and then points the kubeconfig at it.
		return checkpoint.WriteFile(c.renewer.path, slices.Concat(base.CertData, []byte("\n"), base.KeyData))
	}
	return nil
}

// connect builds a transport that shows the current certificate.
func (c *Client) connect(base *rest.Config) error {
	c.config = rest.AnonymousClientConfig(base)
	settings, err := rest.TLSConfigFor(c.config)
	if err != nil {
		return err
	}
	settings = cmp.Or(settings, &tls.Config{MinVersion: tls.VersionTLS12})
	settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if pair := c.renewer.current.Load(); unexpired(pair) {
			return pair, nil
		}
		return nil, errors.New("the node has no valid client certificate yet")
	}
	dialer := connrotation.NewDialer((&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext)
	c.config.TLSClientConfig = rest.TLSClientConfig{}
	c.config.Transport = utilnet.SetTransportDefaults(&http.Transport{
		TLSClientConfig: settings, DialContext: dialer.DialContext, Proxy: base.Proxy,
	})
	c.renewer.renewed = func() error {
		// A connection keeps the certificate that it was opened with.
		defer dialer.CloseAll()
		return c.pointKubeconfig(base)
	}
	return nil
}

// requester asks with the node's own certificate while that lasts, and else with the bootstrap kubeconfig.
func (c *Client) requester() (*kube.Client, error) {
	if unexpired(c.renewer.current.Load()) {
		return kube.New(c.config)
	}
	if c.options.Bootstrap == "" {
		return nil, errors.New("the client certificate has expired; give the node a new kubeconfig or a bootstrap kubeconfig")
	}
	bootstrap, err := readKubeconfig(c.options.Bootstrap)
	if err != nil {
		return nil, fmt.Errorf("the node has no valid client certificate, and cannot bootstrap: %w", err)
	}
	return kube.New(bootstrap)
}

// pointKubeconfig writes a kubeconfig that uses the stored certificate, unless there is one already.
func (c *Client) pointKubeconfig(base *rest.Config) error {
	if _, err := readKubeconfig(c.options.Kubeconfig); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	stored, err := filepath.Abs(c.renewer.path)
	if err != nil {
		return err
	}
	cluster := &clientcmdapi.Cluster{
		Server: base.Host, TLSServerName: base.ServerName, InsecureSkipTLSVerify: base.Insecure,
		CertificateAuthority: base.CAFile, CertificateAuthorityData: base.CAData,
	}
	if base.Proxy != nil {
		if proxy, _ := base.Proxy(&http.Request{}); proxy != nil {
			cluster.ProxyURL = proxy.String()
		}
	}
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"default-cluster": cluster},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"default-auth": {ClientCertificate: stored, ClientKey: stored}},
		Contexts: map[string]*clientcmdapi.Context{
			"default-context": {Cluster: "default-cluster", AuthInfo: "default-auth", Namespace: "default"},
		},
		CurrentContext: "default-context",
	})
	if err != nil {
		return err
	}
	return checkpoint.WriteFile(c.options.Kubeconfig, text)
}

func readKubeconfig(path string) (*rest.Config, error) {
	text, err := textfile.Read(path, maxPEMSize)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	file, err := clientcmd.Load(text)
	if err != nil {
		// client-go's message for a syntax error often misses the cause.
		for _, bad := range textfile.Documents(text) {
			if bad != nil {
				return nil, fmt.Errorf("kubeconfig %s:%d: %w", path, bad.Line, bad)
			}
		}
		return nil, fmt.Errorf("kubeconfig %s: %w", path, err)
	}
	if len(file.Clusters) == 0 {
		return nil, fmt.Errorf("kubeconfig %s: it is empty, or defines no cluster", path)
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	if err == nil {
		err = clientcmd.ResolveConfigPaths(file, folder)
	}
	var config *rest.Config
	if err == nil {
		config, err = clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", path, err)
	}
	return config, nil
}
