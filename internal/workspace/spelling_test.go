package workspace

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/mode"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
)

const composed, decomposed = "caf\u00e9", "cafe\u0301"

// onFoldingDisk runs a test with the project on a filesystem like APFS, and the room on that one and on the lab's own.
func onFoldingDisk(t *testing.T, test func(b bench)) {
	for name, both := range map[string]bool{"both fold": true, "the project folds": false} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			top := b.FoldingFolder()
			if b.Project = top + "/project"; both {
				b.dir = top + "/state"
			}
			b.check(os.MkdirAll(b.dir, 0o700))
			for _, name := range []string{"README", "Src/a", "Src/deep/b", composed} {
				b.Write(name, name)
			}
			b.Must("sh", "-ec", "git init -q; git config core.hooksPath tools/hooks; git add .; git commit -qm first; echo made-up >.env")
			b.sync()
			test(b)
		})
	}
}

func (b bench) inTree(script string) {
	b.Must("sh", "-ec", `cd "$0"; mv() { command mv "$1" aside; command mv aside "$2"; }; `+script, store.TreePath(b.dir))
}

func (b bench) applyAll() apply.Report {
	w := b.open()
	defer w.Close()
	r, err := review.New(context.Background(), w, nil)
	b.check(err)
	report, err := apply.Run(context.Background(), w, r, apply.Options{AcceptRisks: true})
	b.check(err)
	return report
}

// expectFiles compares the files of a folder, as they are spelled there, and what they hold.
func (b bench) expectFiles(dir, want string) {
	b.t.Helper()
	const list = `cd "$0"; find . -name .git -prune -o -name .env -o -type f -print | LC_ALL=C sort | while read -r f; do echo "${f#./}=$(cat "$f")"; done`
	if got := strings.Join(strings.Fields(b.Must("sh", "-ec", list, dir)), " "); got != want {
		b.t.Errorf("%s has %+q, want %+q", dir, got, want)
	}
}

const untouched = "README=README Src/a=Src/a Src/deep/b=Src/deep/b " + composed + "=" + composed

func TestANewSpellingIsAppliedAndUndone(t *testing.T) {
	onFoldingDisk(t, func(b bench) {
		b.inTree("mv README readme; mv Src src; echo edited >src/a; mv " + composed + " " + decomposed)
		if report := b.applyAll(); !report.Done {
			b.t.Errorf("%+v", report)
		}
		const renamed = decomposed + "=" + composed + " readme=README src/a=edited src/deep/b=Src/deep/b"
		b.expectFiles(b.Project, renamed)
		b.sync()
		if b.expectFiles(store.TreePath(b.dir), renamed); len(b.review().Files) > 0 {
			b.t.Errorf("still to apply: %+v", b.review().Files)
		}
		w := b.open()
		defer w.Close()
		_, err := apply.Undo(context.Background(), w)
		b.check(err)
		b.expectFiles(b.Project, untouched)
	})
}

func TestARenameOnBothSidesLosesNoFile(t *testing.T) {
	onFoldingDisk(t, func(b bench) {
		b.inTree("mv README readme; mv Src src")
		b.Must("sh", "-ec", "mv README x; mv x readme; mv Src x; mv x src")
		b.applyAll()
		b.expectFiles(b.Project, composed+"="+composed+" readme=README src/a=Src/a src/deep/b=Src/deep/b")
	})
}

func TestAnotherSpellingOfAFileOfTheUsersIsAConflict(t *testing.T) {
	for _, script := range []string{"echo theirs >.ENV", "echo made-up >.ENV", "echo theirs >NOTES", "mv Src src"} {
		onFoldingDisk(t, func(b bench) {
			b.Write("Src/notes", "mine")
			b.Write("notes", "mine")
			b.inTree(script)
			if report := b.applyAll(); report.Done || len(report.Conflicts) == 0 || !strings.Contains(report.Conflicts[0].Reason, "the same name") {
				b.t.Errorf("%s: %+v", script, report)
			}
			b.expectFiles(b.Project, "README=README Src/a=Src/a Src/deep/b=Src/deep/b Src/notes=mine "+composed+"="+composed+" notes=mine")
		})
	}
}

func TestTwoSpellingsInTheRoomChangeNothing(t *testing.T) {
	onFoldingDisk(t, func(b bench) {
		if b.inTree("echo 1 >new; echo 2 >NEW"); len(b.review().Files) == 1 {
			return // the room has them as one too
		}
		if report := b.applyAll(); report.Done || len(report.Conflicts) != 1 {
			b.t.Errorf("%+v", report)
		}
		b.expectFiles(b.Project, untouched)
	})
}

func TestCallOutsHoldInAnySpelling(t *testing.T) {
	onFoldingDisk(t, func(b bench) {
		b.inTree("mkdir -p Tools/HOOKS; echo run >Tools/HOOKS/pre-commit; ln -s .Env peek")
		if report := b.applyAll(); len(report.CallOuts) != 2 {
			b.t.Errorf("%+v", report.CallOuts)
		}
	})
}

func TestHalfARenameIsNeverCarriedOut(t *testing.T) {
	onFoldingDisk(t, func(b bench) {
		b.inTree("mv Src src")
		b.Write("Src/notes", "mine")
		w := b.open()
		defer w.Close()
		_, err := apply.Run(context.Background(), w, b.review(), apply.Options{KeepMine: true, AcceptRisks: true})
		b.check(err)
		b.expectFiles(b.Project, "README=README Src/a=Src/a Src/deep/b=Src/deep/b Src/notes=mine "+composed+"="+composed)
	})
	onFoldingDisk(t, func(b bench) {
		b.inTree("mv Src src")
		b.applyAll()
		b.Write("src/notes", "mine")
		w := b.open()
		defer w.Close()
		_, err := apply.Undo(context.Background(), w)
		b.check(err)
		b.expectFiles(b.Project, "README=README "+composed+"="+composed+" src/a=Src/a src/deep/b=Src/deep/b src/notes=mine")
	})
}

func TestNoSpellingLeadsIntoAGitFolder(t *testing.T) {
	onFoldingDisk(t, func(b bench) {
		b.Must("sh", "-ec", "git init -q --bare --template= store; mkdir store/hooks")
		b.inTree("mkdir -p store/HOOKS; echo text >store/HOOKS/note")
		if report := b.applyAll(); report.Done || len(report.Conflicts) != 1 || !strings.Contains(report.Conflicts[0].Reason, "git folder") {
			b.t.Errorf("%+v", report)
		}
	})
}

func TestCallOutsHoldWithLigatures(t *testing.T) {
	onFoldingDisk(t, func(b bench) {
		b.Must("git", "config", "core.hooksPath", "assets/first")
		b.inTree("mkdir -p a\u00dfets/\ufb01r\ufb06; echo text >a\u00dfets/\ufb01r\ufb06/pre-commit")
		if report := b.applyAll(); len(report.CallOuts) != 1 {
			b.t.Errorf("%+v", report.CallOuts)
		}
	})
}

func TestCallOutsFollowANewLinkInAnySpelling(t *testing.T) {
	onFoldingDisk(t, func(b bench) {
		b.inTree("mkdir -p other/hooks; echo text >other/hooks/pre-commit; ln -s other Tools")
		if report := b.applyAll(); len(report.CallOuts) != 2 {
			b.t.Errorf("%+v", report.CallOuts)
		}
	})
}

func TestApplyDoesNotTakeBackTheUsersNewSpellingOfAFolder(t *testing.T) {
	onFoldingDisk(t, func(b bench) {
		b.inTree("echo new >Src/new")
		b.Must("sh", "-ec", "mv Src x; mv x src")
		b.sync()
		want := "README=README " + composed + "=" + composed + " src/a=Src/a src/deep/b=Src/deep/b"
		if b.applyAll().Done { // or the room has both folders, which is a conflict
			want += " src/new=new"
		}
		b.expectFiles(b.Project, want)
	})
}

func TestPromise2OnlyACopyRunsWhereNamesHaveAliases(t *testing.T) {
	onFoldingDisk(t, func(b bench) {
		b.Must("test", "-f", ".GIT/config", "-a", "-f", ".ENV")
		for _, name := range []mode.Name{mode.Overlay, mode.Direct} {
			w, err := openStore(context.Background(), store.Config{Project: git.Project{Writable: hostpath.NewWritable()}.At(b.Project), Dir: b.t.TempDir(), Mode: name})
			b.check(err)
			if _, err := syncer.Run(context.Background(), w, syncer.Options{}); err == nil || !strings.Contains(err.Error(), "ignores case") {
				b.t.Errorf("%s: got %v", name, err)
			}
			w.Close()
		}
	})
}
