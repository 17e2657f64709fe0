package csi

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	csiapi "github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/kernlet/kernlet/sdk/volume"
)

// Release unpublishes a volume, and unstages it after its last user. Only the driver ever unmounts, and
// nothing that it has put in place is deleted.
func (b *bridge) Release(ctx context.Context, ref volume.Ref) error {
	r, err := b.recall(ref)
	if errors.Is(err, fs.ErrNotExist) && removeEmpty(b.target(ref, record{})) == nil {
		// The kubelet may leave a bare target behind.
		r, err = b.recall(ref)
	}
	if errors.Is(err, errNeverSetUp) {
		b.untrack(ref)
		return nil
	} else if err != nil {
		return fmt.Errorf("%w; unmount and unstage the volume by hand, and then delete the vol_data files in %s", err,
			ref.Dir())
	}
	u := b.track(ref, r)
	if err := u.stage.lock(ctx); err != nil {
		return err
	}
	defer u.stage.unlock()
	if err := b.unpublish(ctx, ref, r); err != nil {
		return err
	}
	// In this order, a volume that is identified meanwhile still counts: as a doubt, or as a user.
	if doubt := b.doubt(); b.lastUser(u) {
		u.stage.staged = false
		if err := b.unstage(ctx, r, doubt); err != nil {
			return err
		}
	}
	b.untrack(ref)
	return nil
}

func (b *bridge) unpublish(ctx context.Context, ref volume.Ref, r record) error {
	target := b.target(ref, r)
	if r.State != unpublished || removeEmpty(target) != nil {
		d, err := b.driver(ctx, r.Driver)
		if err != nil {
			return err
		}
		// Some drivers fail on a target that a cancelled or repeated call has left missing.
		if !r.Block {
			_ = os.Mkdir(target, dirMode)
		}
		request := &csiapi.NodeUnpublishVolumeRequest{VolumeId: r.Handle, TargetPath: target}
		if err := call(ctx, "NodeUnpublishVolume", d.NodeUnpublishVolume, request); err != nil {
			return err
		}
		if err := removeEmpty(target); err != nil {
			return fmt.Errorf("CSI driver %q has not cleared the volume's target: %w", r.Driver, err)
		}
		r.State = unpublished
		if err := b.save(ref, r); err != nil {
			return err
		}
	}
	if r.Block {
		// This fails while other pods have the volume.
		_ = os.Remove(filepath.Dir(target))
	}
	return nil
}

func (b *bridge) unstage(ctx context.Context, r record, doubt error) error {
	path := b.staging(r)
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		if doubt != nil {
			return doubt
		}
		d, err := b.driver(ctx, r.Driver)
		if err != nil {
			return err
		}
		request := &csiapi.NodeUnstageVolumeRequest{VolumeId: r.Handle, StagingTargetPath: path}
		if err := call(ctx, "NodeUnstageVolume", d.NodeUnstageVolume, request); err != nil {
			return err
		}
	}
	if err := removeStaging(path, r); err != nil && r.Block {
		// A block volume's folder is the driver's to use as it likes, and some never empty it.
		b.env.Log.Warn("keeping the staging folder of an unstaged block volume", "driver", r.Driver, "cause", err)
	} else if err != nil {
		return fmt.Errorf("CSI driver %q has not cleared the volume's staging folder: %w", r.Driver, err)
	}
	return nil
}

func removeStaging(path string, r record) error {
	if err := removeEmpty(path); err != nil || r.Block {
		return err
	}
	// The kubelet keeps a record beside the folder, and some drivers keep files of their own there.
	_ = os.Remove(filepath.Join(filepath.Dir(path), recordFile))
	_ = os.Remove(filepath.Dir(path))
	return nil
}

// removeEmpty removes a file or an empty folder. The kernel refuses that for a mount point.
func removeEmpty(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
