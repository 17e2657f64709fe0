package takeover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kernlet/kernlet/cmd/kernlet/preflight"
	"github.com/kernlet/kernlet/core/handover"
)

// processRecord is on tmpfs, since the environment may hold secrets. Nothing here outlasts a reboot anyway.
const processRecord = "/run/kernlet/takeover.json"

// process is a kubelet that runs as a plain daemon, which nothing restarts.
type process struct {
	record  string
	Of      Node     `json:"node"`
	Program string   `json:"program"`
	Args    []string `json:"args"`
	Env     []string `json:"env"`
	Dir     string   `json:"dir"`
	// Log is where the kubelet's standard error goes.
	Log string `json:"log"`
}

func newProcess(kubelet preflight.Process, node Node) *process {
	log, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/2", kubelet.PID)) // start reports one that cannot be opened
	return &process{processRecord, node, kubelet.Program, kubelet.Args, kubelet.Env, kubelet.Dir, log}
}

func recordedProcess(record string) (Service, error) {
	data, err := os.ReadFile(record) //nolint:gosec // a fixed path
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotTakenOver
	}
	p := &process{record: record}
	if err := errors.Join(err, json.Unmarshal(data, p)); err != nil {
		return nil, fmt.Errorf("%s: %w", record, err)
	}
	return p, nil
}

func (p *process) String() string { return "the kubelet's process" }
func (p *process) Node() Node     { return p.Of }

func (p *process) RollingBack() bool { return false }

func (p *process) RunKernlet(ctx context.Context) error {
	program, err := ownProgram()
	data, encodeErr := json.Marshal(p)
	if err := errors.Join(err, encodeErr); err != nil {
		return err
	}
	return p.replace(ctx, program, func() error { return replaceFile(p.record, data, 0o600) }, func() error { return nil })
}

func (p *process) RunKubelet(ctx context.Context) error {
	node := handover.Node{RootDir: p.Of.RootDir, Log: hclog.Default()}
	return p.replace(ctx, p.Program, func() error { return nil },
		func() error { return node.HandBack(ctx, p.Of.RuntimeEndpoint, p.Of.ImageEndpoint) })
}

// replace calls before while the old agent runs, and between once it has gone.
func (p *process) replace(ctx context.Context, program string, before, between func() error) error {
	log, err := os.OpenFile(p.Log, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return fmt.Errorf("the kubelet's log cannot be opened for another process: %w", err)
	}
	defer log.Close()
	for _, step := range []func() error{before, func() error { return stopAgent(ctx) }, between} {
		if err := step(); err != nil {
			return err
		}
	}
	cmd := &exec.Cmd{
		Path: program, Args: p.Args, Env: p.Env, Dir: p.Dir, Stdout: log, Stderr: log, SysProcAttr: detached(),
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // Await reports an agent that has ended
	return nil
}

func stopAgent(ctx context.Context) error {
	agent, err := preflight.FindAgent()
	if errors.Is(err, preflight.ErrNoAgent) {
		return nil
	} else if err != nil {
		return err
	}
	running, err := os.FindProcess(agent.PID)
	if err == nil {
		err = running.Signal(syscall.SIGTERM)
	}
	if err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) {
		return running.Signal(syscall.Signal(0)) != nil, nil
	})
}

func (p *process) Forget(context.Context) error {
	if err := os.Remove(p.record); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
