package store

import (
	"testing"

	"github.com/agent-room/room/internal/workspace/content"
)

func FuzzJournalRecord(f *testing.F) {
	f.Add("a b/\xff\n")
	f.Add(JournalRecord{Name: "a", Entry: Entry{Base: content.Digest{Kind: content.Folder}, Ignored: true}}.encode())
	f.Fuzz(func(t *testing.T, text string) {
		decodeJournalRecord(text)
		want := JournalRecord{Name: text, Entry: Entry{Base: content.Digest{Kind: content.Folder}, Ignored: true}}
		if got, ok := decodeJournalRecord(want.encode()); text != "" && (!ok || got != want) {
			t.Errorf("got %+v, %v", got, ok)
		}
	})
}
