package cri

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/internal/sys/systemd"
)

const (
	// During a call, the newest holder is at most two renewals old. That leaves a minute after the agent's death.
	holderLife    = 90 * time.Second
	holderRenewal = 15 * time.Second
	// movePatience is how long a busy systemd may hold up a call. It must fit into the time for connecting.
	movePatience = 3 * time.Second
)

// keepalive keeps a connection open for a while after the agent has died, by giving a copy of it to a sleep process.
// A runtime aborts the calls of a client that hangs up. With containerd that fails a container
// that was being started, and can leak a shim, or a task that no CRI call removes.
type keepalive struct {
	log      hclog.Logger
	renewal  time.Duration
	patience time.Duration
	moveOut  func(ctx context.Context, pid int, scope, description string) error
	warned   sync.Once
	reaping  sync.WaitGroup

	mu   sync.Mutex
	conn syscall.RawConn
	// covered starts the holder that is due at renewedAt, once, and returns when it is safe from the agent's death.
	covered   func()
	renewedAt time.Time
	holders   map[int]*os.Process
}

func newKeepalive(log hclog.Logger) keepalive {
	return keepalive{log: log, renewal: holderRenewal, patience: movePatience, moveOut: systemd.MoveOutOfService}
}

// attach takes the connection that calls will use from now on.
func (k *keepalive) attach(conn net.Conn) {
	k.mu.Lock()
	if socket, ok := conn.(syscall.Conn); ok {
		k.conn, _ = socket.SyscallConn()
	}
	k.renewedAt = time.Time{}
	k.mu.Unlock()
	k.cover()
}

// coverCall keeps a holder there from now until the call has ended. An idle node has none.
func (k *keepalive) coverCall() (ended func()) {
	k.cover()
	call, ended := context.WithCancel(context.Background())
	go func() {
		for notify.Sleep(call, k.renewal) {
			k.cover()
		}
	}()
	return ended
}

func (k *keepalive) cover() {
	k.mu.Lock()
	if conn := k.conn; time.Since(k.renewedAt) >= k.renewal {
		k.renewedAt, k.covered = time.Now(), sync.OnceFunc(func() { k.warn(k.startHolder(conn)) })
	}
	covered := k.covered
	k.mu.Unlock()
	covered()
}

func (k *keepalive) warn(err error) {
	if err != nil {
		k.warned.Do(func() { k.log.Warn("a crash of the agent could abort a container's start", "error", err) })
	}
}

func (k *keepalive) startHolder(conn syscall.RawConn) error {
	program, err := exec.LookPath("sleep")
	if conn == nil || err != nil {
		return err
	}
	var pid int
	closed := conn.Control(func(socket uintptr) {
		// os/exec would put the socket into blocking mode, for this process too.
		args := []string{"sleep", strconv.Itoa(int(holderLife.Seconds()))}
		pid, err = syscall.ForkExec(program, args, &syscall.ProcAttr{Dir: "/", Files: []uintptr{socket}})
	})
	if closed != nil || err != nil {
		return err // the next connection brings its own holder
	}
	select {
	case <-k.keep(pid):
	case <-time.After(k.patience):
	}
	return nil
}

// keep moves a holder out of the agent's unit, and then waits for its end.
func (k *keepalive) keep(pid int) <-chan struct{} {
	holder, _ := os.FindProcess(pid) // which cannot fail here
	moved := make(chan struct{})
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.holders == nil {
		k.holders = map[int]*os.Process{}
	}
	if k.holders[pid] = holder; k.conn == nil {
		_ = holder.Kill() // release has come since it was started
	}
	k.reaping.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), holderRenewal)
		defer cancel()
		name := fmt.Sprintf("kernlet-keepalive-%d.scope", pid)
		k.warn(k.moveOut(ctx, pid, name, "Lets container starts finish if the node agent dies"))
		close(moved)
		// Reaping comes last, so that the PID is still the holder's when systemd moves it.
		_, _ = holder.Wait()
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.holders, pid)
	})
	return moved
}

// release ends the holders, so that an agent which stops in good order leaves none.
func (k *keepalive) release() {
	k.mu.Lock()
	k.conn = nil
	for _, holder := range k.holders {
		_ = holder.Kill()
	}
	k.mu.Unlock()
	k.reaping.Wait()
}
