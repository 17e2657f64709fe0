package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kernlet/kernlet/sdk/volume"
)

const mountTimeout = 2 * time.Minute

func types() []string { return []string{"emptyDir", "hostPath", "local", "nfs"} }

func isPipe(string) bool { return false }

// mountMedium passes the mode and group as mount options, so that no crash can leave them unset.
func mountMedium(v *volume.Volume, medium string, mode uint32) error {
	options := fmt.Sprintf("mode=%o,gid=%d", mode, v.Pod.GetFsGroup())
	mounted, err := volume.Mounted(v.Dir())
	if err != nil {
		return err
	}
	if medium == "Memory" {
		if size := memorySize(v.Spec.GetSizeLimitBytes(), v.Pod.GetMemoryLimitBytes()); size > 0 {
			options += fmt.Sprintf(",size=%d", size)
		}
		return volume.MountMemory(v.Dir(), options)
	}
	pageSize, err := hugePageSize(medium, v.Pod.GetHugePageSizes())
	if err != nil {
		return volume.Blocked(err)
	}
	if mounted {
		return nil
	}
	if err := unix.Mount("nodev", v.Dir(), "hugetlbfs", 0, options+",pagesize="+pageSize); err != nil {
		return fmt.Errorf("mounting huge pages of %s: %w", pageSize, err)
	}
	return nil
}

type persistentSource struct {
	Server string `json:"server"`
	Path   string `json:"path"`
	FSType string `json:"fsType"`
}

// persistent sets up a local or NFS volume.
func persistent(ctx context.Context, v *volume.Volume) (volume.Mount, error) {
	var source persistentSource
	if err := v.Decode(&source); err != nil {
		return volume.Mount{}, volume.Blocked(err)
	}
	if v.Spec.GetClaim().GetBlock() {
		if err := checkHostPath(source.Path, "BlockDevice"); err != nil {
			return volume.Mount{}, err
		}
		return volume.Mount{Path: source.Path}, nil
	}
	options := slices.Clone(v.Spec.GetClaim().GetMountOptions())
	if v.Spec.GetReadOnly() {
		options = append(options, "ro")
	}
	mounted, err := volume.Mounted(v.Dir())
	switch {
	case err != nil || mounted:
	case v.Type == "nfs":
		v.Waiting("mounting " + nfsSource(source))
		err = mount(ctx, "nfs", nfsSource(source), v.Dir(), options)
	default:
		err = mountLocal(ctx, v, source, options)
	}
	if err == nil && v.Type == "local" {
		err = v.ApplyFSGroup(ctx, v.Dir())
	}
	if err != nil {
		return volume.Mount{}, err
	}
	return volume.Mount{Path: v.Dir(), Relabel: v.Type == "local"}, nil
}

func nfsSource(source persistentSource) string {
	if address, err := netip.ParseAddr(source.Server); err == nil && address.Is6() {
		return "[" + source.Server + "]:" + source.Path
	}
	return source.Server + ":" + source.Path
}

func mountLocal(ctx context.Context, v *volume.Volume, source persistentSource, options []string) error {
	info, err := os.Stat(source.Path)
	switch {
	case err != nil:
		return err
	case info.IsDir() && len(v.Spec.GetClaim().GetMountOptions()) == 0:
		// The runtime makes its own mount read-only.
		if err := unix.Mount(source.Path, v.Dir(), "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("binding %s: %w", source.Path, err)
		}
		return nil
	case info.IsDir():
		return mount(ctx, "none", source.Path, v.Dir(), append(options, "bind"))
	case info.Mode().Type() != fs.ModeDevice:
		return fmt.Errorf("%s is neither a directory nor a block device", source.Path)
	}
	if !v.Spec.GetReadOnly() {
		if err := formatIfBlank(ctx, v, source); err != nil {
			return err
		}
	}
	return mount(ctx, cmp.Or(source.FSType, "auto"), source.Path, v.Dir(), options)
}

// formatIfBlank makes a filesystem only on a device that can be read and has no signature of any kind.
func formatIfBlank(ctx context.Context, v *volume.Volume, source persistentSource) error {
	device, err := os.Open(source.Path)
	if err != nil {
		return err
	}
	defer device.Close()
	// Two pods may start on one claim at once.
	if err := unix.Flock(int(device.Fd()), unix.LOCK_EX); err != nil {
		return fmt.Errorf("locking %s: %w", source.Path, err)
	}
	// blkid answers alike for a device that is blank and one that it cannot read.
	if _, err := device.Read(make([]byte, 4096)); err != nil {
		return err
	}
	const nothingFound = 2
	err = run(ctx, "blkid", "-p", "--", source.Path)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != nothingFound {
		return err
	}
	fsType := cmp.Or(source.FSType, "ext4")
	if strings.Contains(fsType, "/") {
		return volume.Blocked(fmt.Errorf("unknown fsType %q", fsType))
	}
	v.Waiting("formatting " + source.Path + " as " + fsType)
	// Half a filesystem would look like data to the next pod.
	return run(context.WithoutCancel(ctx), "mkfs."+fsType, source.Path)
}

// mount runs mount(8), which knows the options and helpers of every filesystem.
func mount(ctx context.Context, fsType, source, target string, options []string) error {
	ctx, cancel := context.WithTimeout(ctx, mountTimeout)
	defer cancel()
	if strings.HasPrefix(source, "-") {
		// mount(8) would pass it to its helper as an option.
		return volume.Blocked(fmt.Errorf("%q cannot be mounted", source))
	}
	return run(ctx, "mount", "-t", fsType, "-o", cmp.Or(strings.Join(options, ","), "defaults"), "--", source, target)
}
