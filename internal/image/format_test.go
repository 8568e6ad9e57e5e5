package image

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agent-room/room/internal/statefile"
)

func TestALaterReleasesImageIsRefusedAndLeftAlone(t *testing.T) {
	const later = `{"format": 2, "files": []}`
	s, archive := newStore(t), dockerArchive(t, imageOf(layerOf("file=")))
	record := filepath.Join(must(s.Import(t.Context(), archive, "example")).dir, recordFile)
	must(0, errors.Join(os.Remove(record), os.WriteFile(record, []byte(later), 0o444)))
	before := s.holds()

	_, opening := s.Open("example")
	_, listing := s.List()
	_, importing := s.Import(t.Context(), archive, "again")
	_, removing := s.Remove("example")
	for what, err := range map[string]error{"opening": opening, "listing": listing, "importing": importing, "removing": removing} {
		if !errors.Is(err, statefile.ErrNewer) {
			t.Errorf("%s: got %v", what, err)
		}
	}
	if now, _ := os.ReadFile(record); string(now) != later || !slices.Equal(s.holds(), before) {
		t.Errorf("the store holds %q, and the record is %s", s.holds(), now)
	}
}
