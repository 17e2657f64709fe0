package server

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// checkpoint has the runtime save a running container, its memory included, to an archive on the node.
func (s *Server) checkpoint(w http.ResponseWriter, r *http.Request) error {
	id, spec, err := s.runningContainer(r)
	if err != nil {
		return err
	}
	timeout := s.options.RuntimeTimeout
	if given := r.URL.Query()["timeout"]; len(given) > 0 {
		seconds, err := strconv.ParseUint(given[len(given)-1], 10, 31)
		if err != nil {
			return refuse(http.StatusBadRequest, "timeout must be a whole number of seconds")
		} else if seconds > 0 {
			timeout = time.Duration(seconds) * time.Second //nolint:gosec // 31 bits
		}
	}
	// The names are those of a pod that the node has, so they are fit for a path.
	name := fmt.Sprintf("checkpoint-%s_%s-%s-%s.tar",
		r.PathValue("pod"), r.PathValue("namespace"), spec.Name, time.Now().Format(time.RFC3339))
	archive := filepath.Join(s.options.CheckpointDir, name)
	if err := os.MkdirAll(s.options.CheckpointDir, 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	if _, err := s.options.Runtime.CheckpointContainer(ctx, &runtimeapi.CheckpointContainerRequest{
		ContainerId: id, Location: archive, Timeout: int64(timeout.Seconds()),
	}); err != nil {
		return fmt.Errorf("checkpointing container %q: %w", spec.Name, err)
	}
	return writeJSON(w, map[string][]string{"items": {archive}})
}
