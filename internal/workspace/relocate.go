package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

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
		cmd := p.gitCommand(ctx, "rev-list", "-n1", "--ignore-missing", "--stdin")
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

// Relocate mends what holds the path that the project had before it was moved. It can be repeated.
func (w *Workspace) Relocate(oldRoot string) error {
	if w.Direct.Live {
		// A copy to another filesystem has made each .git anew, and none would be known for the user's own.
		if top := w.identify(".git"); top.Inode != 0 && !w.Direct.Repositories[top] && w.Git.Head != "" {
			return Findingf("a direct run of %s was killed before the project was moved, so a .git there may be the room's doing; "+
				"its edits are in the project, so look for such a .git and then remove the room", w.config.Name)
		}
	}
	exports, err := w.readExports()
	if err != nil {
		return err
	}
	for i, e := range exports {
		if _, err := os.Stat(e.Where); filepath.IsAbs(e.Where) && (err != nil || Within(e.Where, oldRoot)) { // it may have moved along
			path, _ := filepath.Rel(oldRoot, e.Where)
			exports[i].Where = filepath.Join(w.project.Root, path)
		}
	}
	if len(exports) > 0 {
		err = writeGob(w, exportsFile, exports)
	}
	for _, r := range w.repos() {
		err = errors.Join(err, w.repointWorkTrees(r, oldRoot))
	}
	return err
}

// repointWorkTrees does for the room's git what git worktree repair would.
func (w *Workspace) repointWorkTrees(r repo, oldRoot string) (err error) {
	admin := w.gitOf(r) + "/worktrees"
	entries, _ := w.tree.Glance(admin) // most have none
	for _, e := range entries {
		back := admin + "/" + e.Name + "/gitdir"
		data, _ := w.tree.ReadFile(back, maxPath)
		dotGit := filepath.Clean(strings.TrimSpace(string(data)))
		if name, inside := strings.CutPrefix(dotGit, oldRoot+"/"); inside {
			err = errors.Join(err, repoint(w.tree, name, "gitdir: ", oldRoot, w.project.Root), repoint(w.tree, back, "", oldRoot, w.project.Root))
		}
	}
	return err
}

// repoint changes a file that holds a prefix and a path below one folder, so that it leads below another.
func repoint(dir *safefs.Dir, file, prefix, from, to string) error {
	data, _ := dir.ReadFile(file, maxPath)
	if rest, ok := strings.CutPrefix(string(data), prefix+from+"/"); ok {
		return dir.WriteFile(file, []byte(prefix+to+"/"+rest))
	}
	return nil
}
