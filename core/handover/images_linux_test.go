package handover

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/runtime/images"
	"github.com/kernlet/kernlet/core/internal/sys/kubeletstate"
)

const privateImage = "sha256:1"

type imageService struct {
	runtimeapi.UnimplementedImageServiceServer
}

func (imageService) ListImages(context.Context, *runtimeapi.ListImagesRequest) (*runtimeapi.ListImagesResponse, error) {
	return &runtimeapi.ListImagesResponse{Images: []*runtimeapi.Image{{Id: privateImage}}}, nil
}

func TestImagesAreListedAtTheImageEndpoint(t *testing.T) {
	node := Node{RootDir: t.TempDir(), Log: hclog.NewNullLogger()}
	socket, records := filepath.Join(node.RootDir, "images.sock"), images.RecordsDir(node.RootDir)
	hash := kubeletstate.ImageHash(privateImage)
	listener, err := net.Listen("unix", socket)
	if err := errors.Join(err, os.MkdirAll(records, 0o700),
		os.WriteFile(filepath.Join(records, "image-"+hash+".json"), []byte(`{"version":1,"data":{}}`), 0o600)); err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	runtimeapi.RegisterImageServiceServer(server, imageService{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	if err := node.HandBack(t.Context(), "unix://"+socket+".none", "unix://"+socket); err != nil {
		t.Fatal(err)
	}
	if pulled, err := node.kubelet().PulledImages(); pulled[hash].Content.ImageRef != privateImage {
		t.Errorf("the kubelet gets %v, %v", pulled, err)
	}
}
