package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// A Likeness says whether a project looks like the one that a room was made for.
type Likeness int

// The answers.
const (
	Unlike  Likeness = iota
	Unknown          // the room has recorded nothing to go by
	Like
)

// Likeness compares the project with the room in dir: by its commits, or where either has none by the files of its base.
// It goes by names and contents only, which a move to another filesystem keeps.
func (p Project) Likeness(ctx context.Context, dir string) Likeness {
	state, err := safefs.Open(dir)
	if err != nil {
		return Unknown
	}
	defer state.Close()
	w := &Workspace{dir: dir, state: state, config: Config{Command: func(...string) string { return "" }}}
	m, err := w.readManifest(manifestFile)
	if err != nil {
		return Unknown
	}
	var commits []string
	for _, tip := range sortedKeys(m.Git.Tips) {
		if isObjectName(tip) {
			commits = append(commits, tip)
		}
	}
	if len(commits) > 0 && p.gitDir != "" {
		// Without --missing, a partial clone would ask its remote for the commits of any other project.
		cmd := p.gitCommand(ctx, "rev-list", "-n1", "--ignore-missing", "--missing=allow-any", "--stdin")
		cmd.Stdin = revisions(commits, nil)
		if found, _ := gitOutput(cmd); found != "" {
			return Like
		}
		return Unlike
	}
	return p.likenessOfFiles(m.Files)
}

// likenessOfFiles wants most of a sample of the files to be there, and a third of them unchanged.
func (p Project) likenessOfFiles(files map[string]entry) Likeness {
	const sample = 60
	root, err := safefs.Open(p.Root)
	if err != nil {
		return Unlike
	}
	defer root.Close()
	var looked, present, same int
	for _, name := range sortedKeys(files) {
		if e := files[name]; e.watched() && e.Base.Size <= maxBase && looked < sample {
			looked++
			if equal, info, _ := holds(root, name, e.Base, noInfo); equal {
				same++
				present++
			} else if info != noInfo {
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

// Relocate mends what holds the path that the project had before it was moved. It can be repeated.
func (w *Workspace) Relocate(oldRoot string, moves Moves) error {
	exports, err := w.readExports()
	if err != nil {
		return err
	}
	for i, e := range exports {
		path, _ := filepath.Rel(oldRoot, e.Where)
		if moved := filepath.Join(w.project.Root, path); filepath.IsAbs(e.Where) && !exists(e.Where) && exists(moved) {
			exports[i].Where = moved
		}
	}
	if len(exports) > 0 {
		err = writeGob(w, exportsFile, exports)
	}
	earlier, readErr := w.readMoves()
	if err = errors.Join(err, readErr); err != nil {
		return err
	}
	return errors.Join(writeGob(w, movesFile, append(earlier, moves)), w.repointWorkTrees(moves))
}

// movesFile has the Moves of each time that the project was moved, for the snapshots from before then.
const movesFile = "moves"

func (w *Workspace) readMoves() (history []Moves, err error) {
	_, err = readGob(w, movesFile, &history)
	return history, err
}

// relocateRestored mends the work trees of a workspace that has just become one of this one's snapshots.
func (w *Workspace) relocateRestored(restored *Workspace) error {
	history, err := w.readMoves()
	for _, moves := range history {
		err = errors.Join(err, restored.repointWorkTrees(moves))
	}
	return err
}

// repointWorkTrees does what git worktree repair would.
func (w *Workspace) repointWorkTrees(moves Moves) (err error) {
	for _, t := range w.linkedTrees() {
		err = errors.Join(err, repoint(w.tree, t.admin+"/gitdir", "", moves))
		if t = w.locate(t.repo, t.admin); w.exists(t) { // in a direct room, any other .git is the user's
			root, name := w.rootOf(t)
			err = errors.Join(err, repoint(root, name+"/.git", "gitdir: ", moves), repoint(root, name+"/.git"+asideSuffix, "gitdir: ", moves))
		}
	}
	return err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// repoint makes a file that holds a prefix and a path follow the moves.
func repoint(dir *safefs.Dir, file, prefix string, moves Moves) error {
	path, ok := strings.CutPrefix(readLine(dir, file), prefix)
	if !ok || moves.follow(path) == path {
		return nil
	}
	return dir.WriteFile(file, []byte(prefix+moves.follow(path)+"\n"))
}
