package view

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/xmaps"
)

func TestTheLargestFilesStayOutOfAFullView(t *testing.T) {
	sources := map[string]source{}
	for name, size := range map[string]int64{"a-large": 20 << 20, "b-large": 20 << 20, "empty": 0, "huge": 1<<63 - 1, "text": 5000} {
		sources[name] = source{path: name, info: safefs.Info{Size: size}}
	}
	want := []scan.Skip{{Path: "b-large", Reason: reasonFull}, {Path: "huge", Reason: reasonLarge}}
	if got := fit(sources, 30<<20); !slices.Equal(got, want) {
		t.Errorf("left out %v, want %v", got, want)
	}
	if kept := xmaps.SortedKeys(sources); !slices.Equal(kept, []string{"a-large", "empty", "text"}) {
		t.Errorf("kept %v", kept)
	}
	if fit(sources, 0); len(sources) > 0 {
		t.Errorf("%v take no space", sources)
	}
}

func TestAFileThatHasOutgrownItsSpaceIsNotCopied(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "grown"), make([]byte, 2*blockSize), 0o600); err != nil {
		t.Fatal(err)
	}
	room, err := safefs.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer room.Close()
	f, err := openFolder(View{Dir: t.TempDir(), Name: "main"})
	if err != nil {
		t.Fatal(err)
	}
	defer f.close()
	if err := (source{path: "grown", info: safefs.Info{Size: 1}}).copyTo(f, "grown", room); !errors.Is(err, content.ErrUnstable) {
		t.Errorf("got %v", err)
	}
}
