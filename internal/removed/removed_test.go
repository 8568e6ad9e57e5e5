package removed

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestARemovalOfFormat1IsRead(t *testing.T) {
	const stored = `{"format": 1, "project": "/p", "removed": "2027-01-02T08:00:00Z", "expires": "2027-01-16T08:00:00Z", "disk": 4096, "holds": ["its home folder"]}`
	dir := filepath.Join(t.TempDir(), "main@2")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	for content, project := range map[string]string{stored: "/p", stored[:20]: ""} {
		if err := os.WriteFile(filepath.Join(dir, recordFile), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		m, ok := read(dir)
		if !ok || m.newer != nil || m.Name != "main" || m.number() != 2 || m.Project != project || m.Expires.Sub(m.Removed) != KeptFor {
			t.Errorf("%s gives %+v", content, m)
		}
	}
}

func TestTheOldestRemovalsMakeSpace(t *testing.T) {
	removal := func(id string, disk int64, keptFor time.Duration) Room {
		return Room{ID: id, Disk: disk, Expires: time.Time{}.Add(keptFor)}
	}
	for limit, want := range map[int64][]string{12: nil, 11: {"a"}, 7: {"a", "b"}} {
		removals := []Room{removal("a", 4, KeptFor), removal("b", 4, KeptFor), removal("going anyway", 100, keptAtLeast), removal("c", 4, KeptFor)}
		var got []string
		for _, m := range overLimit(removals, limit) {
			got = append(got, m.ID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("with %d bytes %q go, and not %q", limit, got, want)
		}
	}
}
