package podspec

import (
	"hash/crc32"
	"time"

	v1 "k8s.io/api/core/v1"
)

// Spread returns a delay below the limit. The UID decides it, so pods differ and the simulation still replays.
func Spread(pod *v1.Pod, limit time.Duration) time.Duration {
	const steps = 1000
	return limit / steps * time.Duration(crc32.ChecksumIEEE([]byte(pod.UID))%steps)
}
