package overlay

import (
	"strings"
	"testing"

	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/store"
)

func FuzzAddIndexed(f *testing.F) {
	entry := strings.Repeat("\x00", 24) + "\x00\x00\x81\xa4" + strings.Repeat("\x00", 32) + "\x00\x01a\x00"
	f.Add([]byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x01" + entry))
	f.Fuzz(func(t *testing.T, index []byte) {
		files := map[string]indexedFile{}
		addIndexed(files, store.Repo{GitState: &store.GitState{}}, index, 0, func(string) bool { return true })
		for name, file := range files {
			if !file.kind().IsFile() || !git.IsObjectName(file.id()) {
				t.Errorf("%q is %o %s", name, file.kind(), file.id())
			}
		}
	})
}
