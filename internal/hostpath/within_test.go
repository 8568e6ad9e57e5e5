package hostpath

import "testing"

func TestWithinComparesWholeNames(t *testing.T) {
	for _, c := range []struct {
		path, dir     string
		within, below bool
	}{
		{"/a", "/a", true, false},
		{"/a/b", "/a", true, true},
		{"/a/b", "/a/", true, true},
		{"/ab", "/a", false, false},
		{"/a", "/a/b", false, false},
		{"/a", "/", true, true},
		{"/", "/", true, false},
		{"a", "/", false, false},
		{"a/b", "a", true, true},
		{"a", ".", true, true},
		{".", ".", true, false},
		{"/a", "", false, false},
	} {
		if got := Within(c.path, c.dir); got != c.within {
			t.Errorf("Within(%q, %q) = %v", c.path, c.dir, got)
		}
		if got := Below(c.path, c.dir); got != c.below {
			t.Errorf("Below(%q, %q) = %v", c.path, c.dir, got)
		}
	}
}
