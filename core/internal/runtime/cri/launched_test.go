package cri

import (
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func TestThePIDInAVerboseStatus(t *testing.T) {
	for info, want := range map[string]int{
		`{"sandboxID": "a", "pid": 12, "config": {}}`:   12,
		`{"config": {"pid": 1}, "of": "pid", "pid": 2}`: 2,
		`{"config": {"pid": 1}}`:                        0,
		`{"pid": "12"}`:                                 0,
		`{"config": {`:                                  0,
		`{"pid`:                                         0,
		`12`:                                            0,
		``:                                              0,
	} {
		if got := pidIn(&runtimeapi.ContainerStatusResponse{Info: map[string]string{"info": info}}); got != want {
			t.Errorf("%s: got %d, want %d", info, got, want)
		}
	}
}
