package workspace

import (
	"strings"
	"testing"
)

func FuzzIntent(f *testing.F) {
	f.Add("a b/\xff\n")
	f.Add(intent{"a", bulkEntry}.encode())
	f.Fuzz(func(t *testing.T, text string) {
		decodeIntent(text)
		want := intent{text, bulkEntry}
		if got, ok := decodeIntent(want.encode()); text != "" && (!ok || got != want) {
			t.Errorf("got %+v, %v", got, ok)
		}
	})
}

func FuzzAddIndexed(f *testing.F) {
	entry := strings.Repeat("\x00", 24) + "\x00\x00\x81\xa4" + strings.Repeat("\x00", 32) + "\x00\x01a\x00"
	f.Add([]byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x01" + entry))
	f.Fuzz(func(t *testing.T, index []byte) {
		files := map[string]indexed{}
		addIndexed(files, repo{gitState: &gitState{}}, index, 0, func(string) bool { return true })
		for name, file := range files {
			if !file.kind().isFile() || !isObjectName(file.id()) {
				t.Errorf("%q is %o %s", name, file.kind(), file.id())
			}
		}
	})
}
