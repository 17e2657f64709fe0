package volumes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/internal/plugin/pluginhost"
	"github.com/kernlet/kernlet/core/podspec"
	volumev1 "github.com/kernlet/kernlet/proto/kernlet/volume/v1"
)

// Usage is the measure of one of a pod's volumes.
type Usage struct {
	*volumev1.Usage
	// Name is the pod volume's, and Claim that of its PersistentVolumeClaim, if any.
	Name, Claim string
	// Ephemeral is set for a volume that counts as the pod's ephemeral storage.
	Ephemeral bool
}

// Usage measures the pod volumes with those names, or all. Beside an error it returns what could be measured.
func (m *Manager) Usage(ctx context.Context, uid types.UID, names ...string) ([]Usage, error) {
	var usages []Usage
	var folders []string
	asked := map[Plugin][]string{}
	pod := m.pod(uid)
	pod.mu.Lock()
	for _, v := range pod.used {
		name := v.source.Name
		measurable := v.progress.GetMount() != nil && v.source.HostPath == nil && v.copyName == ""
		if measurable && (len(names) == 0 || slices.Contains(names, name)) {
			asked[v.populator] = append(asked[v.populator], v.spec.GetName())
			folders = append(folders, v.spec.GetName())
			usages = append(usages, Usage{Name: name, Claim: v.claim, Ephemeral: podspec.IsEphemeralStorage(v.source)})
		}
	}
	pod.mu.Unlock()

	// Plugins are asked at the same time, so that one which hangs leaves the others their time.
	var all sync.WaitGroup
	errs := make([]error, len(usages))
	for p, volumes := range asked {
		all.Go(func() {
			reply, err := volumev1.NewPopulatorServiceClient(p).Usage(ctx,
				&volumev1.UsageRequest{PodUid: string(uid), Volumes: volumes})
			if err != nil {
				errs[slices.Index(folders, volumes[0])] = fmt.Errorf("volume plugin %q: %s", p.Name(), pluginhost.Message(err))
			}
			for _, name := range volumes {
				usages[slices.Index(folders, name)].Usage = reply.GetVolumes()[name]
			}
		})
	}
	all.Wait()
	return slices.DeleteFunc(usages, func(usage Usage) bool { return usage.Usage == nil }), errors.Join(errs...)
}
