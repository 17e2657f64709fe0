package volumes

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kernlet/kernlet/core/podspec"
	volumev1 "github.com/kernlet/kernlet/proto/kernlet/volume/v1"
)

func describePod(pod *v1.Pod, allocatable v1.ResourceList) *volumev1.Pod {
	info := &volumev1.Pod{
		Uid: string(pod.UID), Namespace: pod.Namespace, Name: pod.Name, ServiceAccount: pod.Spec.ServiceAccountName,
		RunAsUser: commonUser(pod), MemoryLimitBytes: allocatable.Memory().Value(),
	}
	if security := pod.Spec.SecurityContext; security != nil {
		info.FsGroup = security.FSGroup
		info.FsGroupOnRootMismatch = ptr.Deref(security.FSGroupChangePolicy, "") == v1.FSGroupChangeOnRootMismatch
	}
	limit, limited := podspec.Limit(pod, v1.ResourceMemory)
	if limited && (info.GetMemoryLimitBytes() == 0 || limit.Value() < info.GetMemoryLimitBytes()) {
		info.MemoryLimitBytes = limit.Value()
	}
	for name := range podspec.Requests(pod) {
		if size, ok := strings.CutPrefix(string(name), v1.ResourceHugePagesPrefix); ok {
			info.HugePageSizes = append(info.HugePageSizes, size)
		}
	}
	slices.Sort(info.GetHugePageSizes())
	return info
}

// commonUser returns the user that every container runs as, if the spec names one.
func commonUser(pod *v1.Pod) *int64 {
	var common *int64
	for _, c := range podspec.Containers(pod) {
		var user *int64
		if pod.Spec.SecurityContext != nil {
			user = pod.Spec.SecurityContext.RunAsUser
		}
		if c.SecurityContext != nil && c.SecurityContext.RunAsUser != nil {
			user = c.SecurityContext.RunAsUser
		}
		switch {
		case c.Role == podspec.Ephemeral:
		case user == nil, common != nil && *common != *user:
			return nil
		default:
			common = user
		}
	}
	return common
}

// usedVolumes returns the names that containers refer to. As on the kubelet, the others are not set up.
func usedVolumes(pod *v1.Pod) map[string]bool {
	used := map[string]bool{}
	for _, c := range podspec.Containers(pod) {
		for _, mount := range c.VolumeMounts {
			used[mount.Name] = true
		}
		for _, device := range c.VolumeDevices {
			used[device.Name] = true
		}
		for _, variable := range c.Env {
			if from := variable.ValueFrom; from != nil && from.FileKeyRef != nil {
				used[from.FileKeyRef.VolumeName] = true
			}
		}
	}
	return used
}

// onlyField returns the JSON name and value of the one field of a volume source that is set.
func onlyField[S v1.VolumeSource | v1.PersistentVolumeSource](source *S) (string, json.RawMessage, error) {
	encoded, err := json.Marshal(source)
	if err != nil {
		return "", nil, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(encoded, &fields); err != nil {
		return "", nil, err
	}
	for name, value := range fields {
		if len(fields) == 1 {
			return name, value, nil
		}
	}
	return "", nil, errors.New("it needs exactly one source of a known type")
}

// typesNeeded returns a volume's type, and any parts of it that a populator has to provide by name.
func typesNeeded(volume *v1.Volume) []string {
	if volume.Projected == nil {
		name, _, _ := onlyField(&volume.VolumeSource)
		return []string{name}
	}
	needed := []string{"projected"}
	for _, source := range volume.Projected.Sources {
		if source.ClusterTrustBundle != nil {
			needed = append(needed, "projected.sources.clusterTrustBundle")
		}
		if source.PodCertificate != nil {
			needed = append(needed, "projected.sources.podCertificate")
		}
	}
	return needed
}

func describeVolume(pod *v1.Pod, volume *v1.Volume, bound *boundClaim, node *v1.NodeStatus) (*volumev1.Volume, error) {
	spec := &volumev1.Volume{Name: volume.Name}
	var err error
	if bound != nil {
		spec.Name, spec.Claim = folderName(pod, bound.volume.Name), bound.describe()
		spec.ReadOnly = claimReadOnly(pod, bound.claim.Name)
		spec.Type, spec.Source, err = onlyField(&bound.volume.Spec.PersistentVolumeSource)
	} else {
		spec.Type, spec.Source, err = onlyField(&volume.VolumeSource)
	}
	if err != nil {
		return nil, err
	}
	var common struct {
		ReadOnly bool `json:"readOnly"`
	}
	if err := json.Unmarshal(spec.GetSource(), &common); err != nil {
		return nil, err
	}
	spec.ReadOnly = spec.GetReadOnly() || common.ReadOnly
	if volume.EmptyDir != nil && volume.EmptyDir.SizeLimit != nil {
		spec.SizeLimitBytes = volume.EmptyDir.SizeLimit.Value()
	}
	spec.DownwardValues, err = downwardValues(pod, volume, node.Allocatable)
	return spec, err
}

// folderName keeps a PersistentVolume apart from an inline volume of the same name. No API name holds a "~".
func folderName(pod *v1.Pod, persistentVolume string) string {
	clashes := func(v v1.Volume) bool { return v.Name == persistentVolume && claimName(pod, &v) == "" }
	if slices.ContainsFunc(pod.Spec.Volumes, clashes) {
		return persistentVolume + "~pv"
	}
	return persistentVolume
}
