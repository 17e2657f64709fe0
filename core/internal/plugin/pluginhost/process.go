package pluginhost

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/kernlet/kernlet/core/internal/sys/notify"
	pluginv1 "github.com/kernlet/kernlet/proto/kernlet/plugin/v1"
)

const (
	launchTimeout = 20 * time.Second
	// exitGrace is how long a plugin has to exit when asked, and again when killed.
	exitGrace = 2 * time.Second
	// bufferSize replaces gRPC's 32 KiB buffers, which suit bulk transfers.
	bufferSize = 4 << 10
	// A fixed window spares the pings with which gRPC would measure a local socket.
	window = 1 << 20
)

// launcher starts plugin processes.
type launcher struct {
	bundle    string
	socketDir string
	// answersDir is empty where nothing may be stored.
	answersDir string
	node       *pluginv1.Node
	log        hclog.Logger
}

// process is one launched plugin.
type process struct {
	child  *child
	client *plugin.Client
	conn   *grpc.ClientConn

	// calls counts the unary calls in flight.
	calls sync.WaitGroup
	// checkDue asks for a health check.
	checkDue notify.Signal
}

// binary returns the file that runs the plugin.
func (l *launcher) binary(spec Spec) (string, error) {
	if path := cmp.Or(spec.Attach, spec.Path); path != "" {
		return path, nil
	}
	if l.bundle != "" {
		return l.bundle, nil
	}
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return "", fmt.Errorf("looking for %s beside the agent: %w", bundleName, err)
	}
	return filepath.Join(filepath.Dir(self), bundleName), nil
}

// Bundle returns the path of the binary that holds the bundled plugins.
func Bundle() (string, error) { return (&launcher{}).binary(Spec{}) }

func (l *launcher) command(spec Spec) (*exec.Cmd, error) {
	path, err := l.binary(spec)
	if err != nil {
		return nil, err
	}
	if spec.File != mainFile && spec.Path != "" {
		if err := checkOwner(path); err != nil {
			return nil, err
		}
	}
	if err := verify(path, spec.SHA256); err != nil {
		return nil, err
	}
	// The arguments let one binary serve several plugins; a binary with one ignores them.
	cmd := &exec.Cmd{Path: path, Args: []string{path, spec.Kind, spec.implementation()}}
	cmd.Env = []string{"KERNLET_LOG_LEVEL=" + l.log.GetLevel().String()}
	for _, name := range inheritedEnv {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	if spec.Path == "" {
		// The bundled plugins mostly wait, so a small heap and few threads cost them nothing.
		cmd.Env = append(cmd.Env, "GOGC=50", "GOMAXPROCS=1")
	}
	return cmd, nil
}

func verify(path, want string) error {
	if want == "" {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); !strings.EqualFold(got, want) {
		return fmt.Errorf("the checksum of %s is %s, which does not match the sha256 setting; it was not run", path, got)
	}
	return nil
}

func (l *launcher) launch(ctx context.Context, spec Spec) (*process, error) {
	if spec.Attach != "" {
		return attach(ctx, spec.Attach)
	}
	cmd, err := l.command(spec)
	if err != nil {
		return nil, err
	}
	var ownTLS *tls.Config
	if spec.Path == "" {
		var variable string
		if ownTLS, variable, err = quickTLS(); err != nil {
			return nil, err
		}
		cmd.Env = append(cmd.Env, variable)
	}
	log := l.log.Named(spec.Kind + "/" + spec.Name)
	p := &process{child: newChild(cmd, log)}
	var socketDir string
	p.client = plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			ProtocolVersion:  pluginv1.ProtocolVersion,
			MagicCookieKey:   pluginv1.CookieKey,
			MagicCookieValue: pluginv1.CookieValue,
		},
		Plugins:          plugin.PluginSet{}, // the host uses the connection itself
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		AutoMTLS:         ownTLS == nil,
		TLSConfig:        ownTLS,
		SkipHostEnv:      true,
		StartTimeout:     launchTimeout,
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: l.socketDir},
		Logger:           hclog.NewNullLogger(), // the host reports launches and exits itself, once
		SyncStdout:       p.child.output.writer(),
		SyncStderr:       p.child.output.writer(),
		GRPCDialOptions:  dialOptions(),
		RunnerFunc: func(_ hclog.Logger, prepared *exec.Cmd, dir string) (runner.Runner, error) {
			socketDir, cmd.Env = dir, append(cmd.Env, prepared.Env...)
			return p.child, nil
		},
	})

	// go-plugin's wait for the handshake takes no context.
	stopWatching := func() bool { return false }
	p.child.onStart = func() { stopWatching = context.AfterFunc(ctx, func() { _ = p.child.Kill(ctx) }) }
	_, err = p.client.Start()
	stopWatching()
	if cmd.Process == nil {
		_ = os.Remove(socketDir) // go-plugin clears up only after a process
		return nil, err
	}
	if err == nil {
		err = p.connect(ctx)
	}
	if err != nil {
		p.kill()
		return nil, p.explainLaunch(err)
	}
	if early := p.child.output.release(); early != "" {
		log.Warn(early)
	}
	return p, nil
}

func dialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(pluginv1.MaxMessageSize)),
		grpc.WithReadBufferSize(bufferSize), grpc.WithWriteBufferSize(bufferSize),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window),
	}
}

// connect dials the plugin. go-plugin does so without a deadline, so only killing the process ends a hang.
func (p *process) connect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, launchTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = p.child.Kill(ctx) })()
	protocol, err := p.client.Client()
	if err == nil {
		p.conn = protocol.(*plugin.GRPCClient).Conn // no other protocol is allowed
	}
	return err
}

func (p *process) explainLaunch(err error) error {
	closedWithin(p.child.drained, exitGrace)
	if said := p.child.output.release(); said != "" {
		return fmt.Errorf("%s said: %s", p.child.Name(), said)
	}
	cause, _, _ := strings.Cut(err.Error(), "\n")
	return fmt.Errorf("%s did not answer as a kernlet plugin: %s", p.child.Name(), printable(cause, maxMessage))
}

// stop asks the plugin to exit, and kills it if it does not.
func (p *process) stop() {
	if p.child.attached != nil {
		p.child.attached.detach()
		return
	}
	stopped := inBackground(p.client.Kill)
	if !closedWithin(stopped, exitGrace) {
		_ = p.child.Kill(context.Background())
		closedWithin(stopped, exitGrace) // a process stuck in the kernel is left behind
	}
}

func (p *process) kill() {
	_ = p.child.Kill(context.Background())
	p.stop()
}

func (p *process) pid() int {
	if p.child.attached != nil {
		return p.child.attached.pid
	}
	return p.child.cmd.Process.Pid
}

// inBackground returns a channel that is closed when the function has returned.
func inBackground(run func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		run()
	}()
	return done
}

func closedWithin(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

// Message returns what a plugin said in a failed call, without gRPC's framing and safe to print.
func Message(err error) string {
	return printable(status.Convert(err).Message(), maxMessage)
}
