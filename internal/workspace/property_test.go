package workspace

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agent-room/room/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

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
func (b bench) open() *Workspace {
	w, err := Open(ProjectAt(b.Project), b.dir, func(words ...string) string { return strings.Join(words, " ") })
	b.check(err)
	return w
}

func (b bench) sync() {
	w := b.open()
	defer w.Close()
	_, err := w.Sync(context.Background(), SyncOptions{})
	b.check(err)
}

func (b bench) changes() Changes {
	w := b.open()
	defer w.Close()
	changes, err := w.Changes(context.Background())
	b.check(err)
	return changes
}

func (b bench) apply(options ApplyOptions) ApplyReport {
	w := b.open()
	defer w.Close()
	changes, err := w.Changes(context.Background())
	b.check(err)
	report, err := w.Apply(context.Background(), changes, options)
	b.check(err)
	return report
}

// Few names, so that edits collide and files, folders and links take each other's places.
var names = []string{"a", "b", "c d", "é\n\"\xff"}

// edit makes random edits below root without following a link.
func (b bench) edit(random *rand.Rand, root string, count int) {
	for range count {
		path := root
		for depth := random.IntN(3); depth > 0; depth-- {
			path = filepath.Join(path, names[random.IntN(len(names))])
			if info, err := os.Lstat(path); err != nil || !info.IsDir() {
				os.Remove(path)
				b.check(os.Mkdir(path, 0o755))
			}
		}
		path = filepath.Join(path, names[random.IntN(len(names))])
		b.check(os.RemoveAll(path))
		switch random.IntN(6) {
		case 0:
		case 1:
			b.check(os.Symlink([]string{"a", "../b", filepath.Join(b.Home, "outside"), ".git"}[random.IntN(4)], path))
		default:
			text := fmt.Sprintf([]string{"line\n%d\n", "no end %d", "\x00%d"}[random.IntN(3)], random.IntN(10))
			b.check(os.WriteFile(path, []byte(text), []fs.FileMode{0o644, 0o755}[random.IntN(2)]))
		}
	}
}

// snapshot describes every file and link below root, outside .git.
func (b bench) snapshot(root string) map[string]string {
	files := map[string]string{}
	b.check(filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		switch {
		case err != nil:
		case info.Name() == ".git":
			return filepath.SkipDir
		case info.Mode().IsRegular():
			data, _ := os.ReadFile(path)
			files[path[len(root):]] = fmt.Sprintf("%o %q", kindOf(info.Mode()), data)
		case !info.IsDir():
			files[path[len(root):]], err = os.Readlink(path)
		}
		return err
	}))
	return files
}

func (b bench) same(what string, want, got map[string]string) {
	b.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		b.t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// seeded runs a trial on random projects, every other one a repository.
func seeded(t *testing.T, trial func(b bench, random *rand.Rand)) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			b, random := newBench(t), rand.New(rand.NewPCG(seed, 0))
			outside := filepath.Dir(b.Write("../outside/a", "canary"))
			before := b.snapshot(outside)
			b.edit(random, b.Project, 12)
			if seed%2 == 0 {
				b.Must("sh", "-ec", "git init -q --template=; git add -A; git commit -qm one --allow-empty")
				b.edit(random, b.Project, 2)
			}
			b.sync()
			trial(b, random)
			b.same("outside the project", before, b.snapshot(outside))
			for _, name := range names {
				if _, err := os.Lstat(filepath.Join(b.Project, ".git", name)); err == nil {
					t.Errorf("%q landed in .git", name)
				}
			}
		})
	}
}

func TestEditsOnOneSideArriveWhole(t *testing.T) {
	seeded(t, func(b bench, random *rand.Rand) {
		for range 2 {
			b.edit(random, b.Project, 5)
			b.sync()
			b.same("the room after a sync", b.snapshot(b.Project), b.snapshot(Tree(b.dir)))

			b.edit(random, Tree(b.dir), 5)
			want := b.snapshot(Tree(b.dir))
			b.same("a copy after git apply", want, b.patched())
			if report := b.apply(ApplyOptions{}); len(report.Conflicts) > 0 {
				b.t.Fatalf("conflicts: %q", report.Conflicts)
			}
			b.same("the project after apply", want, b.snapshot(b.Project))
			if left := b.changes().Files; len(left) > 0 {
				b.t.Fatalf("still to apply: %v", left)
			}
		}
	})
}

// patched gives a copy of the project after git has applied the room's patch to it.
func (b bench) patched() map[string]string {
	twin := filepath.Join(b.Home, "twin")
	b.Must("sh", "-ec", `rm -rf ../twin; cp -a . ../twin; find ../twin -mindepth 1 -name .git -prune -o -type d -empty -print0 | xargs -0r rmdir -p --ignore-fail-on-non-empty; mkdir -p ../twin`)
	if changes := b.changes().Files; len(changes) > 0 {
		w := b.open()
		defer w.Close()
		diff, err := w.Diff(context.Background(), changes)
		b.check(err)
		defer diff.Close()
		var patch bytes.Buffer
		b.check(diff.Write(context.Background(), &patch, Patch))
		cmd := b.Command("git", "-C", twin, "apply")
		cmd.Stdin = bytes.NewReader(patch.Bytes())
		if result := b.Finish(cmd); result.Status != 0 {
			b.t.Fatalf("git apply: %s\n%s", result.Stderr, &patch)
		}
	}
	return b.snapshot(twin)
}

func TestEditsOnBothSidesLoseNothing(t *testing.T) {
	seeded(t, func(b bench, random *rand.Rand) {
		base := b.snapshot(b.Project)
		b.edit(random, b.Project, 3)
		b.edit(random, Tree(b.dir), 3)
		mine, rooms := b.snapshot(b.Project), b.snapshot(Tree(b.dir))
		keeps := func(what string, edited, now map[string]string) {
			for name, content := range edited {
				if content != base[name] && now[name] != content {
					b.t.Fatalf("%s lost %q", what, name)
				}
			}
		}
		if random.IntN(2) == 0 {
			b.sync()
			keeps("sync", rooms, b.snapshot(Tree(b.dir)))
		}
		if report := b.apply(ApplyOptions{}); len(report.Conflicts) > 0 {
			b.same("the project after a conflict", mine, b.snapshot(b.Project))
			b.apply(ApplyOptions{KeepMine: true})
		} else {
			keeps("apply", rooms, b.snapshot(b.Project))
		}
		keeps("apply", mine, b.snapshot(b.Project))
		b.sync()
		b.same("the room in the end", b.snapshot(b.Project), b.snapshot(Tree(b.dir)))
	})
}

// A sync that is killed has changed the tree and the journal, and not the manifest.
func TestAKilledSyncLeavesNoFalseChanges(t *testing.T) {
	seeded(t, func(b bench, random *rand.Rand) {
		b.edit(random, b.Project, 5)
		w := b.open()
		s := &syncer{Workspace: w, hidden: map[string]bool{}, trackedFolders: map[string]bool{}}
		staging, _, err := w.scratch()
		b.check(err)
		s.staging = fixed(staging)
		b.check(s.run(context.Background()))
		w.Close()

		b.edit(random, b.Project, 5)
		want := b.snapshot(b.Project)
		if changes := b.changes().Files; len(changes) > 0 {
			b.t.Fatalf("the room did nothing, and has %v", changes)
		}
		b.sync()
		b.same("the room after the next sync", want, b.snapshot(Tree(b.dir)))
	})
}

func fixed[T any](value T) func() (T, error) { return func() (T, error) { return value, nil } }

func TestAKilledApplyLeavesNoLitter(t *testing.T) {
	b := newBench(t)
	b.sync()
	b.Write("../state/tree/new/a", "a")
	b.Write("../state/tree/new/b", "b")
	w := b.open()
	steps, _, err := w.plan(context.Background(), b.changes().Files)
	b.check(err)
	b.check(inParallel(context.Background(), steps, w.stage))
	b.check(w.commit(steps[0]))
	w.Close()

	b.apply(ApplyOptions{})
	b.same("the project", b.snapshot(Tree(b.dir)), b.snapshot(b.Project))
}

func TestAnEditDuringApplyIsKept(t *testing.T) {
	b := newBench(t)
	b.Write("file", "base")
	b.sync()
	b.Write("../state/tree/file", "room")
	w := b.open()
	defer w.Close()
	steps, _, err := w.plan(context.Background(), b.changes().Files)
	b.check(err)
	b.check(w.stage(steps[0]))
	b.Write("file", "mine")
	if err := w.commit(steps[0]); err == nil || b.Must("cat", "file") != "mine" {
		t.Errorf("the edit was replaced (%v)", err)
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
