package vm

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/statefile"
)

func TestADiskOverALaterReleasesImageIsNotCalledDamaged(t *testing.T) {
	p := new(machinePlan)
	p.Lasting = t.TempDir()
	if err := errors.Join(os.WriteFile(p.lastingDisk(), nil, 0o600), os.WriteFile(p.Lasting+"/image.json", []byte(`{"format": 2}`), 0o600)); err != nil {
		t.Fatal(err)
	}
	if _, err := p.findImage(); !errors.Is(err, statefile.ErrNewer) || strings.Contains(err.Error(), "room reset") {
		t.Errorf("got %v", err)
	}
}
