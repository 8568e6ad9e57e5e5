package screen

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/xmaps"
)

// barring is an IgnoredOwner that has made no file.
type barring map[string]bool

func (b barring) IgnoredPaths() ([]string, map[string]bool) { return nil, b }

func TestWhichIgnoredPathsComeIn(t *testing.T) {
	const comesIn = ""
	include := func(glob string) func(*Screener) {
		return func(s *Screener) { s.ActiveIncludes = []string{glob} }
	}
	track := func(name string) func(*Screener) {
		return func(s *Screener) { s.Git.Tracked = map[string]bool{name: true} }
	}
	inPlace := func(s *Screener) { s.Traits.EditsProject = true }
	for _, row := range []struct {
		name, rule, files string
		setUp             func(*Screener)
		leftOut           string
	}{
		{"a file that is not ignored", "*.log", "a.txt", nil, comesIn},
		{"a file", "*.log", "a.log", nil, "a.log"},
		{"a folder", "data/", "data/a/b", nil, "data"},
		{"a dependency folder", "node_modules/", "web/node_modules/a/b.js", nil, comesIn},
		{"a build folder", "build/", "build/a", nil, comesIn},
		{"a file in a source folder with such a name", "*.log", "build/a.log", nil, "build/a.log"},
		{"a folder with a build's marker", "x/", "x/build.ninja x/a", nil, comesIn},
		{"a marker that git tracks", "x/", "x/build.ninja x/a", track("x/build.ninja"), "x/a"},
		{"a package loader", ".pnp.*", ".pnp.cjs", nil, comesIn},
		{"a tracked file", "*.log", "a.log b.log", track("a.log"), "b.log"},
		{"an included folder", "data/", "data/a/b", include("data"), comesIn},
		{"an included file", "data/", "data/a data/b", include("data/a"), "data/b"},
		{"included files further down", "data/", "data/x/a.csv data/x/b data/y/c.csv", include("data/x/*.csv"), "data/x/b data/y"},
		{"an included file in another folder", "data/", "data/a", include("other/a"), "data"},
		{"an object file", "*.o", "a.o", nil, "a.o"},
		{"an object file in place", "*.o", "a.o", inPlace, comesIn},
		{"the room's own file", "*.log", "a.log b.log", func(s *Screener) { s.Pending = map[string]bool{"a.log": true} }, "b.log"},
		{"a folder that the room has unignored", "", "data/a", func(s *Screener) { s.Owner = barring{"data": true} }, "data"},
		{"a marker that the room has planted", "x/", "x/build.ninja", func(s *Screener) { s.Owner = barring{"x": true} }, "x"},
	} {
		t.Run(row.name, func(t *testing.T) {
			s := screenerOf(t, row.rule, strings.Fields(row.files))
			if row.setUp != nil {
				row.setUp(s)
			}
			s.NoteTrackedFolders()
			filter := s.IgnoredFilter()
			l, err := s.Scanner(filter.Enters).Scan(t.Context(), ".")
			if err != nil {
				t.Fatal(err)
			}
			if got := strings.Join(xmaps.SortedKeys(filter.LeftOut(l)), " "); got != row.leftOut {
				t.Errorf("left out %q, want %q", got, row.leftOut)
			}
		})
	}
}

// screenerOf makes a project with one ignore rule and some files.
func screenerOf(t *testing.T, rule string, files []string) *Screener {
	t.Helper()
	root := t.TempDir()
	for _, name := range append(files, ".gitignore") {
		if err := os.MkdirAll(filepath.Join(root, relpath.Parent(name)), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(root, name), []byte(rule+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	host, err := safefs.Open(root)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { host.Close() })
	return projectScreener(git.Project{Root: root}, host)
}
