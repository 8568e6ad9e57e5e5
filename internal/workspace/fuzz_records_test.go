package workspace

import (
	"strings"
	"testing"

	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/mode/overlay"
	"github.com/agent-room/room/internal/workspace/store"
)

func FuzzIntent(f *testing.F) {
	f.Add("a b/\xff\n")
	f.Add(store.Intent{Name: "a", Entry: deps.BulkEntry}.Encode())
	f.Fuzz(func(t *testing.T, text string) {
		store.DecodeIntent(text)
		want := store.Intent{Name: text, Entry: deps.BulkEntry}
		if got, ok := store.DecodeIntent(want.Encode()); text != "" && (!ok || got != want) {
			t.Errorf("got %+v, %v", got, ok)
		}
	})
}

func FuzzAddIndexed(f *testing.F) {
	entry := strings.Repeat("\x00", 24) + "\x00\x00\x81\xa4" + strings.Repeat("\x00", 32) + "\x00\x01a\x00"
	f.Add([]byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x01" + entry))
	f.Fuzz(func(t *testing.T, index []byte) {
		files := map[string]overlay.Indexed{}
		overlay.AddIndexed(files, store.Repo{GitState: &store.GitState{}}, index, 0, func(string) bool { return true })
		for name, file := range files {
			if !file.Kind().IsFile() || !git.IsObjectName(file.Id()) {
				t.Errorf("%q is %o %s", name, file.Kind(), file.Id())
			}
		}
	})
}
