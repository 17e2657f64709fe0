package handover

import (
	"context"
	"os"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/runtime/cri"
	"github.com/kernlet/kernlet/core/internal/runtime/images"
)

// handBackImages tells the kubelet which images are private, whether or not any pod runs.
func (n Node) handBackImages(ctx context.Context, imageEndpoint string) error {
	dir := images.RecordsDir(n.RootDir)
	if files, _ := os.ReadDir(dir); len(files) == 0 {
		return nil
	}
	records, err := images.OpenRecords(dir, n.Log)
	if err != nil {
		return err
	}
	runtime, err := cri.Dial(imageEndpoint, imageEndpoint, runtimeTimeout, n.Log)
	if err != nil {
		return err
	}
	defer runtime.Close()
	present, err := runtime.Images.ListImages(ctx, &runtimeapi.ListImagesRequest{})
	if err != nil {
		return err
	}
	return records.HandBack(n.kubelet(), present.GetImages())
}
