// Package projected is the populator of volumes whose files come from the API: configMap, secret,
// downwardAPI and projected. It follows their sources, so an edit reaches running pods at once.
package projected

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/kernlet/kernlet/sdk"
	"github.com/kernlet/kernlet/sdk/volume"
)

// Plugin returns the plugin, which takes no config.
func Plugin() sdk.Plugin {
	return volume.Plugin("projected", func(struct{}) (volume.Driver, error) { return Driver{}, nil })
}

// Driver implements volume.Driver.
type Driver struct{}

// Describe implements volume.Driver.
func (Driver) Describe() volume.Description {
	return volume.Description{
		Types:  []string{"configMap", "secret", "downwardAPI", "projected"},
		Access: []string{"get configmaps", "get secrets", "create serviceaccounts/token"},
	}
}

// SetUp implements volume.Driver.
func (Driver) SetUp(ctx context.Context, v *volume.Volume) (volume.Mount, error) {
	spec, err := decode(v)
	if err != nil {
		return volume.Mount{}, volume.Blocked(err)
	}
	if err := prepareFolder(v); err != nil {
		return volume.Mount{}, err
	}
	files, err := gather(ctx, v, spec)
	if err == nil {
		err = v.WriteFiles(files)
	}
	if err != nil && !v.HasFiles() {
		return volume.Mount{}, err
	}
	return volume.Mount{Path: v.Dir(), ReadOnly: true, Relabel: true}, err
}

// prepareFolder gives the folder the mode that pods know from the kubelet. They mount it read-only.
func prepareFolder(v *volume.Volume) error {
	switch {
	case v.Type != "configMap":
		return volume.MountMemory(v.Dir(), "mode=1777")
	case v.HasFiles():
		return nil
	}
	return volume.SetAccess(v.Dir(), 0o777, nil, nil)
}

// decode reads any of the four types as a projected volume.
func decode(v *volume.Volume) (projection, error) {
	var spec projection
	var single source
	if err := cmp.Or(v.Decode(&spec), v.Decode(&single)); err != nil {
		return spec, err
	}
	switch v.Type {
	case "configMap":
		spec.Sources = []projectionSource{{ConfigMap: &single}}
	case "secret":
		single.Name = single.SecretName
		spec.Sources = []projectionSource{{Secret: &single}}
	case "downwardAPI":
		spec.Sources = []projectionSource{{DownwardAPI: &single}}
	}
	return spec, nil
}

// gather reads all sources at once, since the default token volume is on the path of every pod's start.
// Of two files with one path, the later source's wins.
func gather(ctx context.Context, v *volume.Volume, spec projection) (map[string]volume.File, error) {
	parts, errs := make([]map[string]volume.File, len(spec.Sources)), make([]error, len(spec.Sources))
	var all sync.WaitGroup
	for i, from := range spec.Sources {
		all.Go(func() { parts[i], errs[i] = spec.read(ctx, v, from) })
	}
	all.Wait()
	files := map[string]volume.File{}
	var failure error
	for i, part := range parts {
		maps.Copy(files, part)
		if failure == nil {
			failure = errs[i]
		} else if errs[i] != nil {
			failure = fmt.Errorf("%w; %w", failure, errs[i])
		}
	}
	return files, failure
}
