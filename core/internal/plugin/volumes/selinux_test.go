package volumes

import (
	"context"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	volumev1 "github.com/kernlet/kernlet/proto/kernlet/volume/v1"
)

func TestWhichVolumesGetAnSELinuxContext(t *testing.T) {
	const before, since = "v1.36.0+kernlet.1", "v1.37.0+kernlet.1"
	for _, tc := range []struct {
		version, mode string
		policy        v1.PodSELinuxChangePolicy
		level         string
		want          []string
	}{
		{before, "ReadWriteOncePod", "", "pod", []string{"pod", "own"}},
		{before, "ReadWriteOnce", "", "pod", nil},
		{before, "ReadWriteOnce", "MountOption", "pod", []string{"pod", "own"}},
		{since, "ReadWriteMany", "", "pod", []string{"pod", "own"}},
		{since, "ReadWriteOncePod", "Recursive", "pod", nil},
		{since, "ReadWriteOnce", "", "", []string{"own"}},
	} {
		at := func(level string) *v1.SecurityContext {
			return &v1.SecurityContext{SELinuxOptions: &v1.SELinuxOptions{Level: level}}
		}
		mounts, claim := []v1.VolumeMount{{Name: "v"}}, &v1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
		pod := &v1.Pod{Spec: v1.PodSpec{
			SecurityContext: &v1.PodSecurityContext{SELinuxOptions: at(tc.level).SELinuxOptions},
			Volumes:         []v1.Volume{{Name: "v", VolumeSource: v1.VolumeSource{PersistentVolumeClaim: claim}}},
			Containers: []v1.Container{
				{VolumeMounts: mounts}, {VolumeMounts: mounts, SecurityContext: at("own")}, {SecurityContext: at("apart")},
			},
		}}
		if tc.policy != "" {
			pod.Spec.SecurityContext.SELinuxChangePolicy = &tc.policy
		}
		var got []string
		bound := &volumev1.Claim{Name: "data", AccessModes: []string{tc.mode}}
		for _, label := range mountLabels(pod, bound, labelsShared("auto", tc.version)) {
			got = append(got, label.GetLevel())
		}
		if !slices.Equal(got, tc.want) {
			t.Errorf("%v: got %q", tc, got)
		}
	}
}

func TestAChangeOfLevelReachesVolumesThatAreAlreadyAskedFor(t *testing.T) {
	r, node, claim := newRig(t, t.TempDir()), &v1.Node{}, &v1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
	r.options.Node = func() *v1.Node { return node }
	pod := &v1.Pod{Spec: v1.PodSpec{
		SecurityContext: &v1.PodSecurityContext{SELinuxOptions: &v1.SELinuxOptions{Level: "s0"}},
		Volumes:         []v1.Volume{{Name: "v", VolumeSource: v1.VolumeSource{PersistentVolumeClaim: claim}}},
		Containers:      []v1.Container{{VolumeMounts: []v1.VolumeMount{{Name: "v"}}}},
	}}
	volumes := newPodVolumes(pod, r.options, r.populators)
	v := volumes.byName["v"]
	v.bound = &boundClaim{claim: &v1.PersistentVolumeClaim{}, volume: &v1.PersistentVolume{}}
	v.bound.claim.Name, v.bound.volume.Name, v.bound.volume.Spec.CSI = "data", "pv", &v1.CSIPersistentVolumeSource{}
	volumes.used, r.pods[pod.UID] = []*volume{v}, volumes
	r.options.WatchNode = func(_ context.Context, changed func(*v1.Node)) {
		for labels, version := range []string{"v1.34.0+kernlet.1", "v1.37.0+kernlet.1"} {
			node.Status.NodeInfo.KubeletVersion = version
			changed(node)
			if got := v.spec.GetClaim().GetSelinuxLabels(); len(got) != labels {
				t.Errorf("at %s: got %v", version, got)
			}
		}
	}
	r.watchNode(t.Context())
}

func TestTheSettingComesBeforeTheLevel(t *testing.T) {
	if labelsShared("never", "v1.37.0") || !labelsShared("always", "v1.34.0") {
		t.Error("the level decided")
	}
}
