package takeover

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	unitfile "github.com/coreos/go-systemd/v22/unit"
)

const (
	unitsDir = "/etc/systemd/system"
	// dropInName sorts after the drop-ins of kubeadm and the distributions, so it has the last word.
	dropInName = "99-zz-kernlet.conf"
	// systemd skips a section whose name begins with X-.
	ownSection = "X-Kernlet"
)

// unit is a systemd service. One drop-in holds the whole change, and systemd finishes a restart that it has begun.
type unit struct {
	dir, name   string
	node        Node
	rollingBack bool
}

func recordedUnit(dir string) (Service, error) {
	found, _ := fs.Glob(os.DirFS(dir), "*.service.d/"+dropInName)
	if len(found) == 0 {
		return nil, ErrNotTakenOver
	}
	u := &unit{dir: dir, name: strings.TrimSuffix(path.Dir(found[0]), ".d")}
	text, err := os.ReadFile(u.dropIn())
	if err != nil {
		return nil, err
	}
	u.rollingBack = bytes.Contains(text, []byte("\nExecStartPre="))
	node, err := lastValue(text, ownSection, "Node")
	if err := errors.Join(err, json.Unmarshal([]byte(node), &u.node)); err != nil {
		return nil, fmt.Errorf("%s is not as kernlet takeover wrote it: %w", u.dropIn(), err)
	}
	return u, nil
}

func (u *unit) String() string    { return u.name }
func (u *unit) Node() Node        { return u.node }
func (u *unit) RollingBack() bool { return u.rollingBack }
func (u *unit) dropIn() string    { return filepath.Join(u.dir, u.name+".d", dropInName) }

func (u *unit) RunKernlet(ctx context.Context) error {
	program, err := ownProgram()
	if err != nil {
		return err
	}
	text, err := systemctl(ctx, "cat", u.name)
	if err != nil {
		return err
	}
	command, err := kernletCommand(text, program)
	if err != nil {
		return fmt.Errorf("%s: %w", u.name, err)
	}
	return u.restartWith(ctx, "ExecStart=\nExecStart="+command)
}

// kernletCommand puts the program into a unit's command. The arguments stay as they are written, variables included.
func kernletCommand(unitText []byte, program string) (string, error) {
	command, err := lastValue(unitText, "Service", "ExecStart")
	if err != nil {
		return "", err
	}
	words, own := strings.Fields(command), quote("@"+program)+" kubelet"
	switch {
	case len(words) > 0 && path.Base(strings.Trim(words[0], `"'`)) == "kubelet":
		return own + strings.TrimPrefix(command, words[0]), nil
	case len(words) > 1 && strings.HasPrefix(command, `"@`) && strings.Contains(command, `" kubelet`):
		_, arguments, _ := strings.Cut(command, `" kubelet`) // an earlier takeover wrote this
		return own + arguments, nil
	}
	return "", errors.New("its ExecStart is not the kubelet itself; change the command by hand, " +
		"as docs/takeover.md describes")
}

// RunKubelet has systemd run the hand-back, so that the kubelet never starts without it.
func (u *unit) RunKubelet(ctx context.Context) error {
	program, err := ownProgram()
	if err != nil {
		return err
	}
	argument := func(text string) string { return quote(strings.ReplaceAll(text, "$", "$$")) }
	line := "ExecStartPre=" + quote(program) + " hand-back --root-dir " + argument(u.node.RootDir) +
		" --runtime-endpoint " + argument(u.node.RuntimeEndpoint)
	if u.node.ImageEndpoint != "" {
		line += " --image-endpoint " + argument(u.node.ImageEndpoint)
	}
	return u.restartWith(ctx, line)
}

func quote(word string) string { return strconv.Quote(strings.ReplaceAll(word, "%", "%%")) }

func (u *unit) restartWith(ctx context.Context, lines string) error {
	node, err := json.Marshal(u.node)
	if err != nil {
		return err
	}
	text := fmt.Appendf(nil, "# Written by kernlet takeover. To undo it, run kernlet rollback.\n"+
		"[Service]\n%s\n\n[%s]\nNode=%s\n", lines, ownSection, node)
	if err := replaceFile(u.dropIn(), text, 0o644); err != nil {
		return err
	}
	if _, err := systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	// A unit that has failed too often would refuse to start. This fails only for one that is not loaded.
	_, _ = systemctl(ctx, "reset-failed", u.name)
	_, err = systemctl(ctx, "restart", "--no-block", u.name)
	return err
}

func (u *unit) Forget(ctx context.Context) error {
	if err := os.Remove(u.dropIn()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_ = os.Remove(filepath.Dir(u.dropIn())) // it stays if others have drop-ins there
	_, err := systemctl(ctx, "daemon-reload")
	return err
}

func lastValue(text []byte, section, name string) (value string, err error) {
	options, err := unitfile.DeserializeOptions(bytes.NewReader(text))
	for _, option := range options {
		if option.Section == section && option.Name == name {
			value = option.Value
		}
	}
	return value, err
}

func systemctl(ctx context.Context, args ...string) ([]byte, error) {
	var complaint strings.Builder
	cmd := exec.CommandContext(ctx, "systemctl", args...) //nolint:gosec // fixed verbs, and a unit's name
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", cmd, err, strings.TrimSpace(complaint.String()))
	}
	return output, nil
}
