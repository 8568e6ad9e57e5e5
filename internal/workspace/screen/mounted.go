package screen

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A repository that the user mounts is held to the project's rules. The room has the folder itself, so what it must not
// see there is covered, as in a direct room: secrets, what git ignores, and git's own folder with its stashes and tokens.

const (
	coversDir   = "covers"  // what this run's covers show
	coveredFile = "covered" // what earlier runs have covered in writable mounts
	// A mounted folder that is in no repository is searched for some, this many levels down.
	repositoryDepth = 2
)

// CoverMounts gives the read-only mounts that go over the secrets of the repositories in the user's mounts.
// What the user has mounted by its own name is shown.
func CoverMounts(ctx context.Context, w *store.Workspace, given []boundary.Mount, home string) (covers []boundary.Mount, err error) {
	if len(given) == 0 {
		return nil, nil
	}
	dir, err := w.EmptyStateDir(coversDir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	for _, m := range given {
		if info, err := os.Stat(m.Source); err != nil || !info.IsDir() || hostpath.Within(m.Source, w.Project.Root) {
			continue
		}
		hidden, err := hiddenInMount(ctx, w, m, home)
		if err != nil {
			return nil, fmt.Errorf("cannot tell which files of --mount %s are secret: %w; "+
				"mend the repository there, or mount single files", m.Source, err)
		}
		for _, file := range xmaps.SortedKeys(hidden) {
			cover := boundary.Mount{Source: w.Path(fmt.Sprint(coversDir, "/", len(covers))), Target: m.Target + file[len(m.Source):]}
			mountsOverIt := func(other boundary.Mount) bool {
				return hostpath.Within(cover.Target, other.Target) && len(other.Target) > len(m.Target)
			}
			info, err := os.Lstat(file)
			switch {
			case errors.Is(err, os.ErrNotExist) || err == nil && !info.IsDir() && !info.Mode().IsRegular():
				continue
			case slices.ContainsFunc(given, mountsOverIt):
				continue
			case !utf8.ValidString(file):
				return nil, fmt.Errorf("cannot hide %q, because its path is not UTF-8; rename it", file)
			case err != nil:
				return nil, fmt.Errorf("%w; mount something that you can read", err)
			case info.IsDir():
				err = makeCoverFolder(dir, filepath.Base(cover.Source), cover.Target, given)
			default:
				err = os.WriteFile(cover.Source, hidden[file], info.Mode().Perm()|0o400)
			}
			if err != nil {
				return nil, err
			}
			covers = append(covers, cover)
		}
	}
	return covers, nil
}

// makeCoverFolder makes a folder that is empty but for the points of the user's mounts below its target.
func makeCoverFolder(dir *safefs.Dir, name, target string, given []boundary.Mount) error {
	if err := dir.Mkdir(name, 0o755); err != nil {
		return err
	}
	for _, m := range given {
		if below, ok := strings.CutPrefix(m.Target, target+"/"); ok {
			if err := makeMountPoint(dir, name+"/"+below, m.Source); err != nil {
				return err
			}
		}
	}
	return nil
}

// makeMountPoint makes an empty folder or file, whichever source can be mounted on.
func makeMountPoint(dir *safefs.Dir, name, source string) error {
	if info, err := os.Stat(source); err == nil && info.IsDir() {
		return dir.MkdirAll(name)
	}
	if err := dir.MkdirAll(relpath.Parent(name)); err != nil {
		return err
	}
	return dir.WriteUnflushed(name, nil)
}

// hiddenInMount gives the host's paths below a mount's source that get a cover, each with the content to show there.
func hiddenInMount(ctx context.Context, w *store.Workspace, m boundary.Mount, home string) (map[string][]byte, error) {
	var repositories []string
	if around, err := git.FindProject(m.Source, home, func(string) bool { return true }); err == nil && around.GitDir != "" {
		repositories = []string{around.Root}
	} else {
		repositories = findRepositories(m.Source, repositoryDepth)
	}
	hidden := map[string][]byte{}
	public := map[string]bool{}
	for i := 0; i < len(repositories); i++ {
		root := repositories[i]
		if hostpath.Within(root, w.Project.Root) {
			continue
		}
		found, err := screenRepository(ctx, w.Project.At(root), m.Source)
		if err != nil {
			return nil, err
		}
		for name, data := range found.hidden {
			if _, already := hidden[root+"/"+name]; !already {
				hidden[root+"/"+name] = data
			}
		}
		maps.Copy(public, found.public)
		repositories = append(repositories, found.nested...)
	}
	if m.Writable {
		if err := keepCovered(ctx, w, m.Source, hidden, public); err != nil {
			return nil, err
		}
	}
	maps.DeleteFunc(hidden, func(file string, _ []byte) bool {
		for dir := filepath.Dir(file); hostpath.Within(dir, m.Source) && dir != m.Source; dir = filepath.Dir(dir) {
			if _, above := hidden[dir]; above {
				return true
			}
		}
		return !hostpath.Below(file, m.Source) || hostpath.Overlap(file, w.Project.Root)
	})
	return hidden, nil
}

// findRepositories lists the work trees in a folder. It passes over folders with a dot, in which tools keep themselves.
func findRepositories(dir string, depth int) (roots []string) {
	if depth == 0 {
		return nil
	}
	entries, _ := os.ReadDir(dir) // what cannot be listed here cannot be in the room
	for _, e := range entries {
		switch sub := filepath.Join(dir, e.Name()); {
		case !e.IsDir() || e.Name()[0] == '.':
		case git.ProjectAt(sub).GitDir != "":
			roots = append(roots, sub)
		default:
			roots = append(roots, findRepositories(sub, depth-1)...)
		}
	}
	return roots
}

// keepCovered adds to hidden what earlier runs have covered in a writable mount, and records the result. A room can
// rewrite the ignore rules there, or move the folder above a cover, so those files are known by their identity too.
func keepCovered(ctx context.Context, w *store.Workspace, source string, hidden map[string][]byte, public map[string]bool) error {
	earlier := map[string]store.FileIdentity{}
	if _, err := store.ReadGob(w, coveredFile, &earlier); err != nil {
		return err
	}
	dir, err := safefs.Open(source)
	if err != nil {
		return err
	}
	defer dir.Close()
	mounted := &store.Workspace{Host: dir}
	cover := func(file string) {
		if _, already := hidden[file]; !already {
			hidden[file] = nil
		}
	}
	next := map[string]store.FileIdentity{}
	moved := map[uint64]store.FileIdentity{}
	for file, was := range earlier {
		name, inside := strings.CutPrefix(file, source+"/")
		if !inside {
			next[file] = was
			continue
		}
		if mounted.Identify(name) != was {
			moved[was.Inode] = was
		}
		if _, err := dir.Stat(name); err == nil && !public[file] {
			cover(file)
		}
	}
	if len(moved) > 0 {
		l, err := scan.ListAll(ctx, dir, ".")
		if err != nil {
			return err
		}
		for name, it := range l.Items {
			if was, ok := moved[it.Inode]; ok && mounted.Identify(name) == was {
				cover(source + "/" + name)
			}
		}
		for name := range l.Unread { // there is no telling what is in it
			cover(source + "/" + name)
		}
	}
	for file := range hidden {
		if name, inside := strings.CutPrefix(file, source+"/"); inside {
			next[file] = mounted.Identify(name)
		}
	}
	if maps.Equal(earlier, next) {
		return nil
	}
	return store.WriteGob(w, coveredFile, next)
}
