// Package takeover changes which program a node's kubelet service runs. Every step can be repeated.
package takeover

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/kernlet/kernlet/cmd/kernlet/preflight"
	"github.com/kernlet/kernlet/core/config"
)

// Node is what a rollback needs to know, which it cannot ask of an agent that fails to start.
type Node struct {
	RootDir         string `json:"rootDir"`
	RuntimeEndpoint string `json:"runtimeEndpoint"`
	// ImageEndpoint is empty if it is the runtime's.
	ImageEndpoint string `json:"imageEndpoint,omitempty"`
	// Healthz is a URL, or empty if that port is closed.
	Healthz string `json:"healthz"`
}

// Service is the way in which a node's agent is started.
type Service interface {
	fmt.Stringer
	Node() Node
	// RollingBack says that the service's next start would be the kubelet's.
	RollingBack() bool
	// RunKernlet and RunKubelet replace whichever agent is running.
	RunKernlet(ctx context.Context) error
	RunKubelet(ctx context.Context) error
	// Forget removes the last trace of the takeover, once the kubelet runs.
	Forget(ctx context.Context) error
}

// ErrNotTakenOver is the error of Recorded on a node that has had no takeover since the last rollback.
var ErrNotTakenOver = errors.New("this node has not been taken over")

// Recorded returns the service that a takeover has begun to change.
func Recorded() (Service, error) {
	if service, err := recordedUnit(unitsDir); !errors.Is(err, ErrNotTakenOver) {
		return service, err
	}
	return recordedProcess(processRecord)
}

// Of returns the service of a running kubelet that has those settings.
func Of(kubelet preflight.Process, c *config.Config) (Service, error) {
	node := Node{RootDir: c.Node.RootDir, RuntimeEndpoint: c.Runtime.Endpoint}
	if c.Runtime.ImageEndpoint != c.Runtime.Endpoint {
		node.ImageEndpoint = c.Runtime.ImageEndpoint
	}
	if c.Server.HealthzPort != 0 {
		node.Healthz = "http://" + net.JoinHostPort(c.Server.HealthzAddress, strconv.Itoa(c.Server.HealthzPort)) + "/healthz"
	}
	_, noSystemd := os.Stat("/run/systemd/system")
	switch {
	case kubelet.ParentPID != 1:
		return nil, fmt.Errorf("the kubelet was started by process %d, which may start it again; "+
			"change that program's command by hand, as docs/takeover.md describes", kubelet.ParentPID)
	case kubelet.Unit != "" && noSystemd == nil:
		return &unit{dir: unitsDir, name: kubelet.Unit, node: node}, nil
	}
	return newProcess(kubelet, node), nil
}

func ownProgram() (string, error) {
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(program)
}

// steadyFor outlasts the steps of a start that come after the health port has opened.
const steadyFor = 3 * time.Second

// Await returns once one process of kernlet, or else of the kubelet, has stayed healthy for a few seconds.
func Await(ctx context.Context, node Node, kernlet bool) error {
	var pid int
	var since time.Time
	var failure error
	for ticks := time.Tick(250 * time.Millisecond); ; {
		agent, err := healthy(ctx, node, kernlet)
		switch {
		case err != nil && ctx.Err() == nil:
			pid, failure = 0, err
		case err != nil:
		case agent.PID != pid:
			pid, since, failure = agent.PID, time.Now(), errors.New("it keeps restarting")
		case time.Since(since) >= steadyFor:
			return nil
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return errors.Join(failure, ctx.Err())
		}
	}
}

func healthy(ctx context.Context, node Node, kernlet bool) (preflight.Process, error) {
	agent, err := preflight.FindAgent()
	if err == nil && agent.Kernlet != kernlet {
		err = fmt.Errorf("%s is running instead", agent.Program)
	}
	if err != nil || node.Healthz == "" {
		return agent, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, node.Healthz, nil)
	if err != nil {
		return agent, err
	}
	// Not the default transport, which would ask a proxy.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return agent, fmt.Errorf("%s: %w", node.Healthz, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s", node.Healthz, response.Status)
	}
	return agent, err
}

// replaceFile leaves the old file or the new one, at whatever moment the process or the machine stops.
func replaceFile(path string, data []byte, mode os.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil { //nolint:gosec // as systemd's own folders are
		return err
	}
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode) //nolint:gosec // a fixed path
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
