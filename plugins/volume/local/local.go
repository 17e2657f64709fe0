// Package local is the populator of volumes that need nothing but the node: emptyDir, hostPath, local
// PersistentVolumes and NFS.
package local

import (
	"context"
	"errors"

	"github.com/kernlet/kernlet/sdk"
	"github.com/kernlet/kernlet/sdk/volume"
)

// Plugin returns the plugin, which takes no config.
func Plugin() sdk.Plugin {
	return volume.Plugin("local", func(struct{}) (volume.Driver, error) { return Driver{}, nil })
}

// Driver implements volume.Driver.
type Driver struct{}

// Describe implements volume.Driver.
func (Driver) Describe() volume.Description { return volume.Description{Types: types()} }

// Dormancy spares a node the process until one of its pods has such a volume.
func (Driver) Dormancy(sdk.Node) sdk.Dormancy { return sdk.Dormancy{} }

// SetUp implements volume.Driver.
func (Driver) SetUp(ctx context.Context, v *volume.Volume) (volume.Mount, error) {
	if v.Spec.GetClaim().GetBlock() && v.Type != "local" {
		return volume.Mount{}, volume.Blocked(errors.New(v.Type + " volumes cannot have volumeMode Block"))
	}
	switch v.Type {
	case "emptyDir":
		return emptyDir(v)
	case "hostPath":
		return hostPath(v)
	}
	return persistent(ctx, v)
}
