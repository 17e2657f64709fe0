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
