package server

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

type checkpointer struct {
	runtimeapi.RuntimeServiceClient
	asked *runtimeapi.CheckpointContainerRequest
}

func (*checkpointer) ListContainers(
	context.Context, *runtimeapi.ListContainersRequest, ...grpc.CallOption,
) (*runtimeapi.ListContainersResponse, error) {
	return &runtimeapi.ListContainersResponse{Containers: []*runtimeapi.Container{{Id: "id"}}}, nil
}

func (c *checkpointer) CheckpointContainer(
	_ context.Context, request *runtimeapi.CheckpointContainerRequest, _ ...grpc.CallOption,
) (*runtimeapi.CheckpointContainerResponse, error) {
	c.asked = request
	return &runtimeapi.CheckpointContainerResponse{}, nil
}

func TestCheckpoint(t *testing.T) {
	for query, timeout := range map[string]int64{"": 60, "timeout=0": 60, "timeout=1&timeout=900": 900, "timeout=-1": 0} {
		runtime, dir, w := &checkpointer{}, t.TempDir(), httptest.NewRecorder()
		s, err := New(Options{
			Debugging: true, Pods: onePod{}, Metrics: prometheus.NewRegistry(),
			Runtime: runtime, RuntimeTimeout: time.Minute, CheckpointDir: dir,
		})
		if err != nil {
			t.Fatal(err)
		}
		s.mux.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/checkpoint/ns/p/c?"+query, nil))
		if timeout == 0 {
			if w.Code != http.StatusBadRequest || runtime.asked != nil {
				t.Errorf("%s: got %d", query, w.Code)
			}
			continue
		}
		var answer struct{ Items []string }
		archive := runtime.asked.GetLocation()
		if json.Unmarshal(w.Body.Bytes(), &answer) != nil || !slices.Equal(answer.Items, []string{archive}) ||
			!strings.HasPrefix(archive, filepath.Join(dir, "checkpoint-p_ns-c-")) || runtime.asked.GetTimeout() != timeout {
			t.Errorf("%s: asked for %v and answered %s", query, runtime.asked, w.Body)
		}
	}
}
