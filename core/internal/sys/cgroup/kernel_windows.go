package cgroup

import "errors"

// Windows has no cgroups: the runtime limits each container with a job object.

func (*Tree) apply(place, limits) error { return nil }

func (*Tree) update(place, limits) error { return nil }

func (*Tree) memory(place) (used int64, limited bool) { return 0, false }

func (*Tree) pastOOMKills(place) int64 { return 0 }

// Join fails.
func Join(string) error { return errors.New("there are no cgroups on Windows") }

// IsV1 is false.
func IsV1() bool { return false }

func (*Tree) destroy(place) error { return nil }

// ReadKernel finds nothing.
func ReadKernel() Kernel { return Kernel{} }
