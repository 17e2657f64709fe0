package local

import "testing"

func TestMemorySize(t *testing.T) {
	for _, tc := range [][3]int64{{0, 0, 0}, {4, 0, 4}, {0, 8, 8}, {4, 8, 4}, {16, 8, 8}} {
		if got := memorySize(tc[0], tc[1]); got != tc[2] {
			t.Errorf("sizeLimit %d in a pod of %d: got %d, want %d", tc[0], tc[1], got, tc[2])
		}
	}
}

func TestHugePageSize(t *testing.T) {
	for _, tc := range []struct {
		medium    string
		requested []string
		want      string
	}{
		{"HugePages", []string{"2Mi"}, "2M"},
		{"HugePages-1Gi", []string{"1Gi", "2Mi"}, "1G"},
		{"HugePages", []string{"1Gi", "2Mi"}, ""},
		{"HugePages", nil, ""},
		{"HugePages-2Mi,uid=1", []string{"2Mi"}, ""},
		{"Tape", []string{"2Mi"}, ""},
	} {
		if got, err := hugePageSize(tc.medium, tc.requested); got != tc.want || (err == nil) == (tc.want == "") {
			t.Errorf("%+v: got %q, %v", tc, got, err)
		}
	}
}

// The size becomes part of the mount options.
func FuzzHugePageSize(f *testing.F) {
	for _, seed := range []string{"", "HugePages", "HugePages-", "HugePages-2Mi", "HugePages-2Mi,uid=1", "hugepages-1Gi"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, medium string) {
		size, err := hugePageSize(medium, []string{"2Mi"})
		if valid := medium == "HugePages" || medium == "HugePages-2Mi"; valid != (err == nil) || valid && size != "2M" {
			t.Errorf("got %q, %v", size, err)
		}
	})
}

func TestEmptyDirMode(t *testing.T) {
	for _, tc := range []struct {
		asked    *uint32
		medium   string
		hasGroup bool
		want     uint32
	}{
		{nil, "", false, 0o777}, {nil, "", true, 0o2777}, {nil, "HugePages", false, 0o777},
		{nil, "Memory", false, 0o1777}, {nil, "Memory", true, 0o3777}, {new(uint32(0o700)), "Memory", true, 0o2770},
	} {
		if got := emptyDirMode(tc.asked, tc.medium, tc.hasGroup); got != tc.want {
			t.Errorf("%+v: got %o, want %o", tc, got, tc.want)
		}
	}
}
