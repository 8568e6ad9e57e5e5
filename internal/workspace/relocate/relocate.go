// Package relocate lets a room follow a project that has been moved or renamed. [CompareProject] tells whether a folder
// is the room's project, and [FixPaths] mends the absolute paths that the room's state holds.
package relocate

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A Likeness says whether a project looks like the one that a room was made for.
type Likeness int

// The values of Likeness.
const (
	Unlike  Likeness = iota
	Unknown          // the room has recorded nothing to go by
	Like
)

// CompareProject compares the project with the room in dir: by its commits, or where either has none by the files of its base.
// It goes by names and contents only, which a move to another filesystem keeps.
func CompareProject(ctx context.Context, p git.Project, dir string) Likeness {
	state, err := safefs.Open(dir)
	if err != nil {
		return Unknown
	}
	defer state.Close()
	w := &store.Workspace{Dir: dir, State: state, Config: store.Config{Command: func(...string) string { return "" }}}
	m, err := w.ReadManifest(store.ManifestFile)
	if err != nil {
		return Unknown
	}
	var commits []string
	for _, tip := range xmaps.SortedKeys(m.Git.Tips) {
		if git.IsObjectName(tip) {
			commits = append(commits, tip)
		}
	}
	if len(commits) > 0 && p.GitDir != "" {
		// Without --missing, a partial clone would ask its remote for the commits of any other project.
		cmd := p.Command(ctx, "rev-list", "-n1", "--ignore-missing", "--missing=allow-any", "--stdin")
		cmd.Stdin = git.Revisions(commits, nil)
		if found, _ := git.Output(cmd); found != "" {
			return Like
		}
		return Unlike
	}
	return likenessOfFiles(p, m.Files)
}

// likenessOfFiles judges by a sample of the base's files. The project is Like if it has half of them, and a third
// unchanged.
func likenessOfFiles(p git.Project, files map[string]store.Entry) Likeness {
	const sample = 60
	root, err := safefs.Open(p.Root)
	if err != nil {
		return Unlike
	}
	defer root.Close()
	var looked, present, same int
	for _, name := range xmaps.SortedKeys(files) {
		if e := files[name]; e.Watched() && e.Base.Size <= content.MaxBaseSize && looked < sample {
			looked++
			if equal, info, _ := content.Matches(root, name, e.Base, content.NoInfo); equal {
				same++
				present++
			} else if info != content.NoInfo {
				present++
			}
		}
	}
	switch {
	case looked == 0:
		return Unknown
	case 2*present < looked:
		return Unlike
	case 3*same < looked:
		return Unknown
	}
	return Like
}

// Moves maps folders, by their paths in the room before its project was moved, to their paths now.
type Moves map[string]string

// follow returns where a path is now. A path that is below a new folder already stays, so that a second call changes
// nothing.
func (m Moves) follow(path string) string {
	var from, to string
	for before, now := range m {
		for _, dir := range []string{before, now} {
			if hostpath.Within(path, dir) && len(dir) > len(from) {
				from, to = dir, now
			}
		}
	}
	return to + path[len(from):]
}

// FixPaths updates the room's exports and work trees for a project that was at oldRoot, and records the move. It can be
// repeated.
func FixPaths(w *store.Workspace, oldRoot string, moves Moves) error {
	exports, err := w.ReadExports()
	if err != nil {
		return err
	}
	for i, e := range exports {
		path, _ := filepath.Rel(oldRoot, e.Where)
		moved := filepath.Join(w.Project.Root, path)
		if filepath.IsAbs(e.Where) && !content.Exists(e.Where) && content.Exists(moved) {
			exports[i].Where = moved
		}
	}
	if len(exports) > 0 {
		if err := store.WriteGob(w, store.ExportsFile, exports); err != nil {
			return err
		}
	}
	earlier, err := readMoves(w)
	if err != nil {
		return err
	}
	return errors.Join(store.WriteGob(w, movesFile, append(earlier, moves)), repointWorkTrees(w, moves))
}

// movesFile has the Moves of each time that the project was moved, for the snapshots from before then.
const movesFile = "moves"

func readMoves(w *store.Workspace) (all []Moves, err error) {
	_, err = store.ReadGob(w, movesFile, &all)
	return all, err
}

// FixRestored updates the work trees of restored, which has just been made from one of w's snapshots, for every move of
// w's project.
func FixRestored(w *store.Workspace, restored *store.Workspace) error {
	all, err := readMoves(w)
	for _, moves := range all {
		err = errors.Join(err, repointWorkTrees(restored, moves))
	}
	return err
}

// repointWorkTrees updates the links between the room's repositories and their work trees, as git worktree repair
// would. It goes on past a failure, to mend all that it can.
func repointWorkTrees(w *store.Workspace, moves Moves) (err error) {
	for _, t := range history.WorkTrees(w) {
		err = errors.Join(err, repoint(w.Tree, t.Admin+"/gitdir", "", moves))
		t = history.LocateWorkTree(w, t.Repo, t.Admin)
		if !history.WorkTreeExists(w, t) { // in a direct room, any other .git is the user's
			continue
		}
		root, name := history.WorkTreeRoot(w, t)
		for _, dotGit := range []string{".git", ".git" + history.AsideSuffix} {
			err = errors.Join(err, repoint(root, name+"/"+dotGit, "gitdir: ", moves))
		}
	}
	return err
}

// repoint updates a file of one line, which is prefix and then a path, to where the moves have taken that path.
func repoint(dir *safefs.Dir, file, prefix string, moves Moves) error {
	path, ok := strings.CutPrefix(content.ReadLine(dir, file), prefix)
	if !ok || moves.follow(path) == path {
		return nil
	}
	return dir.WriteFile(file, []byte(prefix+moves.follow(path)+"\n"))
}
