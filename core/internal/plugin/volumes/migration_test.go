package volumes

import (
	"testing"

	v1 "k8s.io/api/core/v1"
)

func TestAMigratedTypeNeedsACluster(t *testing.T) {
	source := v1.VolumeSource{GCEPersistentDisk: &v1.GCEPersistentDiskVolumeSource{}}
	pod := &v1.Pod{Spec: v1.PodSpec{Volumes: []v1.Volume{{Name: "disk", VolumeSource: source}}}}
	for _, standalone := range []bool{false, true} {
		served := Served([]string{migratedPrefix + "gcePersistentDisk"}, standalone)
		if err := CheckTypes(pod, served); standalone != (err != nil) {
			t.Errorf("standalone %v: got %v", standalone, err)
		}
	}
}
