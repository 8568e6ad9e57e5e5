package workspace

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/mode"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
)

func TestMain(m *testing.M) { lab.Main(m, lab.Folding) }

// A bench is a project and a workspace, whose tree the test edits as a room would.
type bench struct {
	*lab.User
	t   *testing.T
	dir string
}

func newBench(t *testing.T) bench {
	b := bench{User: lab.NewUser(t), t: t}
	b.dir = filepath.Dir(b.Write("../state/lock", ""))
	return b
}

func (b bench) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// open opens the workspace anew, as each command does.
func (b bench) open() *store.Workspace {
	w, err := openStore(context.Background(), store.Config{Project: git.Project{Writable: hostpath.NewWritable()}.At(b.Project), Dir: b.dir, Mode: mode.Copy, Command: func(words ...string) string { return strings.Join(words, " ") }})
	b.check(err)
	return w
}

func (b bench) sync() {
	w := b.open()
	defer w.Close()
	_, err := syncer.Run(context.Background(), w, syncer.Options{})
	b.check(err)
}

func (b bench) review() *review.Review {
	w := b.open()
	defer w.Close()
	r, err := review.New(context.Background(), w, nil)
	b.check(err)
	return r
}

// A sync that is killed has changed the tree and the journal, and not the manifest.
func TestAKilledSyncLeavesNoFalseChanges(t *testing.T) {
	for seed := range uint64(40) {
		b, random := newBench(t), rand.New(rand.NewPCG(seed, 0))
		b.Edit(random, 12)
		b.sync()
		b.Edit(random, 5)
		w := b.open()
		s, _ := syncer.New(w, syncer.Options{})
		b.check(s.CatchUp(context.Background()))
		w.Close()

		b.Edit(random, 5)
		if changes := b.review().Files; len(changes) > 0 {
			t.Fatalf("seed %d: the room did nothing, and has %v", seed, changes)
		}
		b.sync()
		lab.Same(t, "the room after the next sync", b.Tree(b.Project), b.Tree(store.TreePath(b.dir)))
	}
}

func TestAnEditDuringApplyIsKept(t *testing.T) {
	b := newBench(t)
	b.Write("file", "base")
	b.sync()
	b.Write("../state/tree/file", "room")
	w := b.open()
	defer w.Close()
	b.Write("../state/tree/.envrc", "") // so that there is a question, during which the user can edit
	_, err := apply.Run(context.Background(), w, b.review(), apply.Options{Confirm: func(apply.Risks) bool {
		b.Write("file", "mine")
		return true
	}})
	if err == nil || b.Must("sh", "-c", "cat file; ls -A") != "minefile\n" {
		t.Errorf("the edit was replaced, or something was applied (%v)", err)
	}
}

func TestApplyWithNoOptionsTakesOnlyWhatIsSafeAndShown(t *testing.T) {
	for _, test := range []struct {
		name, file    string
		diff          bool
		editAfterDiff bool
		want          bool
	}{
		{name: "shown", file: "notes", diff: true, want: true},
		{name: "never shown", file: "notes"},
		{name: "changed since it was shown", file: "notes", diff: true, editAfterDiff: true},
		{name: "called out", file: ".envrc", diff: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := newBench(t)
			b.sync()
			b.Write("../state/tree/"+test.file, "room")
			w := b.open()
			defer w.Close()
			if test.diff {
				reviewed := b.review()
				diff, err := review.NewDiff(t.Context(), w, reviewed)
				b.check(err)
				defer diff.Close()
				b.check(review.NoteReviewed(w, reviewed, diff))
			}
			if test.editAfterDiff {
				b.Write("../state/tree/"+test.file, "swapped")
			}
			report, err := apply.Run(t.Context(), w, b.review(), apply.Options{})
			b.check(err)
			if arrived := b.Must("ls", "-A") != ""; report.Done != test.want || arrived != test.want {
				t.Errorf("done is %v, and the file has arrived: %v", report.Done, arrived)
			}
		})
	}
}

func TestWhatIsConfirmedIsWhatIsApplied(t *testing.T) {
	b := newBench(t)
	b.sync()
	b.Write("../state/tree/.envrc", "shown")
	w := b.open()
	defer w.Close()
	_, err := apply.Run(context.Background(), w, b.review(), apply.Options{Confirm: func(apply.Risks) bool {
		b.Write("../state/tree/.envrc", "swapped")
		return true
	}})
	if got := b.Must("cat", ".envrc"); err != nil || got != "shown" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestSyncLeavesEmptyFoldersInsideTheRoomsOwnFolder(t *testing.T) {
	b := newBench(t)
	b.Write(".gitignore", "cache/\n")
	b.sync()
	const count = "find ../state/tree/cache -type d -empty | wc -l"
	// The file takes the name that is listed last, so that a walk meets the empty folders first.
	b.Must("sh", "-ec", "mkdir ../state/tree/cache; cd ../state/tree/cache; mkdir $(seq 201); last=$(ls -U | tail -1); rmdir $last; touch $last")
	b.Write("cache/other", "")
	b.sync()
	if got := strings.TrimSpace(b.Must("sh", "-c", count)); got != "200" {
		t.Errorf("%s of the room's 200 folders are left", got)
	}
}

func TestAFileWrittenJustNowKeepsItsPermissionsAndIsReadAgain(t *testing.T) {
	info := safefs.Info{Mode: 0o600, Inode: 1, Mtime: time.Now().Truncate(time.Second).UnixNano()} // whole seconds take three to settle
	if e := (store.Entry{Host: content.SettledInfo(info)}); e.Host == info || e.Perm() != 0o600 {
		t.Errorf("got %+v", e.Host)
	}
}
