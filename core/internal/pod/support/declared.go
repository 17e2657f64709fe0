package support

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/nodedeclaredfeatures/features"
	"k8s.io/component-helpers/nodedeclaredfeatures/features/extendwebsocketstokubelet"
	"k8s.io/component-helpers/nodedeclaredfeatures/features/inplacepodresize"
	"k8s.io/component-helpers/nodedeclaredfeatures/features/restartallcontainers"
	"k8s.io/component-helpers/nodedeclaredfeatures/types"
)

// DeclaredFeatures is the Node's status.declaredFeatures, sorted. The scheduler and the API server go by it.
func DeclaredFeatures(os string) []string {
	declared := []string{restartallcontainers.Feature.Name(), extendwebsocketstokubelet.Feature.Name()}
	if os == string(v1.Linux) {
		declared = append(declared, inplacepodresize.PodLevelResourcesResizeFeature.Name(),
			inplacepodresize.NonSidecarInitContainerResizeFeature.Name())
	}
	slices.Sort(declared)
	return declared
}

// MissingFeatures names those that the pod needs and the node does not declare.
func MissingFeatures(pod *v1.Pod, os string) (missing []string) {
	info := &types.PodInfo{Spec: &pod.Spec, Status: &pod.Status}
	for _, feature := range features.AllFeatures {
		if feature.InferForScheduling(info) && !slices.Contains(DeclaredFeatures(os), feature.Name()) {
			missing = append(missing, feature.Name())
		}
	}
	return missing
}
