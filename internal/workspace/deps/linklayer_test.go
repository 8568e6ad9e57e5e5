package deps

import (
	"testing"

	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/mode"
	"github.com/agent-room/room/internal/workspace/store"
)

func TestAListingThatFailedIsWrittenByTheNextCall(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	config := store.Config{Project: git.Project{Root: t.TempDir()}, Dir: t.TempDir(), Mode: mode.Copy}
	config.Command = func(...string) string { return "" }
	w, err := store.Open(config, func(_ mode.Name, w *store.Workspace) store.Mode { return store.BaseMode{Workspace: w} })
	must(err)
	defer w.Close()
	w.Lent["vendor"] = 1
	must(w.Lower.WriteFile("vendor/file", []byte("text")))

	must(w.State.WriteFile(ListingFile("vendor"), []byte("damaged")))
	if WriteLinkedListing(t.Context(), w, "vendor") == nil {
		t.Fatal("a damaged listing was added to")
	}

	must(w.State.Remove(ListingFile("vendor")))
	must(WriteLinkedListing(t.Context(), w, "vendor"))
	entries, err := ReadListing(w, "vendor")
	must(err)
	if !entries["vendor/file"].Base.Kind.IsFile() {
		t.Errorf("the listing lacks the file: %v", entries)
	}
}
