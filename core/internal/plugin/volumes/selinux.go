package volumes

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kernlet/kernlet/core/internal/cluster/node"
	"github.com/kernlet/kernlet/core/podspec"
	volumev1 "github.com/kernlet/kernlet/proto/kernlet/volume/v1"
)

// seLinuxMountLevel is the first at which a volume that pods can share is mounted with a context by default.
const seLinuxMountLevel node.Level = 37

// labelsShared says whether a volume that pods can share is mounted with their label by default.
func labelsShared(setting, version string) bool {
	return setting == "always" ||
		setting != "never" && node.ParseLevel(strings.TrimPrefix(version, "v")) >= seLinuxMountLevel
}

// mountLabels returns the SELinux labels of the containers that mount a claim, or none if the runtime is to
// relabel its files.
func mountLabels(pod *v1.Pod, claim *volumev1.Claim, shared bool) (labels []*volumev1.SELinuxLabel) {
	security := cmp.Or(pod.Spec.SecurityContext, &v1.PodSecurityContext{})
	policy := ptr.Deref(security.SELinuxChangePolicy, "")
	byDefault := shared || slices.Equal(claim.GetAccessModes(), []string{string(v1.ReadWriteOncePod)})
	if policy != v1.SELinuxChangePolicyMountOption && (policy != "" || !byDefault) {
		return nil
	}
	mountsClaim := func(mount v1.VolumeMount) bool {
		return claimName(pod, &v1.Volume{Name: mount.Name, VolumeSource: sourceOf(pod, mount.Name)}) == claim.GetName()
	}
	for _, c := range podspec.Containers(pod) {
		options := security.SELinuxOptions
		if c.SecurityContext != nil {
			options = cmp.Or(c.SecurityContext.SELinuxOptions, options)
		}
		// Without a level the runtime picks one, which cannot be known here. An ephemeral container comes too late.
		if options != nil && options.Level != "" && c.Role != podspec.Ephemeral &&
			slices.ContainsFunc(c.VolumeMounts, mountsClaim) {
			labels = append(labels, &volumev1.SELinuxLabel{User: options.User, Level: options.Level})
		}
	}
	return labels
}
