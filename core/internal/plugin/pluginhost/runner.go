package pluginhost

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// pipeGrace is how long a dead plugin's children may keep its output open before its death is reported anyway.
const pipeGrace = 50 * time.Millisecond

// child is a plugin's OS process. It is go-plugin's runner, since the stock one cannot tie a process to the
// agent's life and notices an exit only when every child has closed the output pipes.
type child struct {
	cmd          *exec.Cmd
	output       *output
	processGroup processGroup

	handshake       *io.PipeReader
	handshakeWriter *io.PipeWriter

	exited  chan struct{}
	exitErr error // set before exited closes
	// drained is closed when all output has been read, which on a busy machine may be well after exited.
	drained chan struct{}
	// onStart is called by Start once there is a process.
	onStart func()
	// attached is set if the process is somebody else's.
	attached *attachment
}

func newChild(cmd *exec.Cmd, log hclog.Logger) *child {
	c := &child{cmd: cmd, output: &output{log: log}, exited: make(chan struct{}), drained: make(chan struct{})}
	c.handshake, c.handshakeWriter = io.Pipe()
	return c
}

// startReading starts the process, and returns the function that gives up on its output. The pipes are not
// those of package exec, which cannot report an exit without dropping what is still unread.
func (c *child) startReading() (abandon func(), err error) {
	var first sync.Once
	stdout := &lineWriter{emit: func(line string) {
		next := c.output.line
		first.Do(func() { next = c.passHandshake })
		next(line)
	}}
	outReader, outWriter, outErr := os.Pipe()
	errReader, errWriter, errErr := os.Pipe()
	abandon = func() { _, _ = outReader.Close(), errReader.Close() }
	defer func() { _, _ = outWriter.Close(), errWriter.Close() }()
	if err = errors.Join(outErr, errErr); err == nil {
		c.cmd.Stdout, c.cmd.Stderr = outWriter, errWriter
		c.processGroup, err = startProcessGroup(c.cmd)
	}
	if err != nil {
		abandon()
		return nil, err
	}
	go func() {
		defer close(c.drained)
		done := inBackground(func() { _, _ = io.Copy(stdout, outReader) })
		_, _ = io.Copy(c.output.writer(), errReader)
		<-done
	}()
	return abandon, nil
}

func (c *child) passHandshake(line string) {
	_, _ = io.WriteString(c.handshakeWriter, line+"\n") // go-plugin reads to the end
	_ = c.handshakeWriter.Close()
}

func (c *child) Start(context.Context) error {
	started := make(chan error)
	go func() {
		// On Linux the child is killed when this thread ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		abandon, err := c.startReading()
		started <- err
		if err != nil {
			return
		}
		c.exitErr = c.cmd.Wait()
		c.processGroup.release()
		closedWithin(c.drained, pipeGrace)
		close(c.exited)
		closedWithin(c.drained, exitGrace)
		_ = c.handshakeWriter.Close()
		abandon()
	}()
	err := <-started
	if err == nil {
		c.onStart()
	}
	return err
}

func (c *child) Wait(context.Context) error {
	<-c.exited
	return c.exitErr
}

func (c *child) Kill(context.Context) error {
	select {
	case <-c.exited: // its ID may belong to somebody else by now
	default:
		if c.attached == nil {
			c.processGroup.kill()
		}
	}
	return nil
}

func (c *child) ID() string {
	if c.cmd.Process == nil {
		return ""
	}
	return strconv.Itoa(c.cmd.Process.Pid)
}

func (c *child) Name() string                  { return c.cmd.Path }
func (c *child) Stdout() io.ReadCloser         { return c.handshake }
func (*child) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (*child) Diagnose(context.Context) string { return "" }

func (*child) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (*child) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
