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

// The answers.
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

// likenessOfFiles wants most of a sample of the files to be there, and a third of them unchanged.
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

// follow gives where a path is now. One that is below a new path already stays, so that a second call changes nothing.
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

// FixPaths mends what holds the path that the project had before it was moved. It can be repeated.
func FixPaths(w *store.Workspace, oldRoot string, moves Moves) error {
	exports, err := w.ReadExports()
	if err != nil {
		return err
	}
	for i, e := range exports {
		path, _ := filepath.Rel(oldRoot, e.Where)
		if moved := filepath.Join(w.Project.Root, path); filepath.IsAbs(e.Where) && !content.Exists(e.Where) && content.Exists(moved) {
			exports[i].Where = moved
		}
	}
	if len(exports) > 0 {
		err = store.WriteGob(w, store.ExportsFile, exports)
	}
	earlier, readErr := readMoves(w)
	if err = errors.Join(err, readErr); err != nil {
		return err
	}
	return errors.Join(store.WriteGob(w, movesFile, append(earlier, moves)), repointWorkTrees(w, moves))
}

// movesFile has the Moves of each time that the project was moved, for the snapshots from before then.
const movesFile = "moves"

func readMoves(w *store.Workspace) (history []Moves, err error) {
	_, err = store.ReadGob(w, movesFile, &history)
	return history, err
}

// FixRestored mends the work trees of a workspace that has just become one of this one's snapshots.
func FixRestored(w *store.Workspace, restored *store.Workspace) error {
	history, err := readMoves(w)
	for _, moves := range history {
		err = errors.Join(err, repointWorkTrees(restored, moves))
	}
	return err
}

// repointWorkTrees does what git worktree repair would.
func repointWorkTrees(w *store.Workspace, moves Moves) (err error) {
	for _, t := range history.WorkTrees(w) {
		err = errors.Join(err, repoint(w.Tree, t.Admin+"/gitdir", "", moves))
		if t = history.LocateWorkTree(w, t.Repo, t.Admin); history.WorkTreeExists(w, t) { // in a direct room, any other .git is the user's
			root, name := history.WorkTreeRoot(w, t)
			err = errors.Join(err, repoint(root, name+"/.git", "gitdir: ", moves), repoint(root, name+"/.git"+history.AsideSuffix, "gitdir: ", moves))
		}
	}
	return err
}

// repoint makes a file that holds a prefix and a path follow the moves.
func repoint(dir *safefs.Dir, file, prefix string, moves Moves) error {
	path, ok := strings.CutPrefix(content.ReadLine(dir, file), prefix)
	if !ok || moves.follow(path) == path {
		return nil
	}
	return dir.WriteFile(file, []byte(prefix+moves.follow(path)+"\n"))
}
