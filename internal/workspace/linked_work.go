package workspace

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// A WorkTree is a linked work tree of the room's, with the work in it that is nowhere else.
type WorkTree struct {
	Path    string   `json:"path"`             // in the room
	Branch  string   `json:"branch,omitempty"` // none for a detached HEAD
	Head    string   `json:"head"`
	Commits int      `json:"commits"`
	Files   []string `json:"uncommitted"`
	// Unkept says that it is outside the folders that the room keeps, so that only its commits last.
	Unkept bool `json:"not_kept"`
	// InProject says that a direct room has made it in the project, where no diff shows its files and undo leaves them.
	InProject bool   `json:"in_project,omitempty"`
	Problem   string `json:"problem,omitempty"` // why its work is not known

	linkedTree `json:"-"`
	store      bare
	newBranch  string
}

// HasWork reports whether removing the room could lose anything of the work tree's.
func (t WorkTree) HasWork() bool { return t.Commits > 0 || len(t.Files) > 0 || t.Problem != "" }

// Describe says where a work tree is and what it holds.
func (t WorkTree) Describe(list func([]string) string) string {
	parts := []string{"branch " + t.Branch}
	if t.Branch == "" {
		parts[0] = fmt.Sprintf("detached at %.12s", cmp.Or(t.Head, "no commit"))
	}
	if t.Commits == 1 {
		parts = append(parts, "1 commit")
	} else if t.Commits > 1 {
		parts = append(parts, fmt.Sprint(t.Commits, " commits"))
	}
	if len(t.Files) > 0 {
		parts = append(parts, "uncommitted "+list(t.Files))
	}
	if t.Problem != "" {
		parts = []string{t.Problem}
	}
	return fmt.Sprintf("%.300s (%s)", t.Path, strings.Join(parts, "; "))
}

// Advice says how to take a work tree's work.
func (t WorkTree) Advice(command func(...string) string) string {
	if t.Problem != "" {
		return fmt.Sprintf("mend it, or drop it with git worktree remove, in %s", command("run"))
	}
	return "take it with " + command("export", "--from", t.Path, "--branch", t.newBranch)
}

// freeBranch gives a name for a work tree's export that the project has no branch of.
func (t WorkTree) freeBranch(ctx context.Context) string {
	stem := cmp.Or(t.Branch, path.Base(t.admin))
	if t.gitCommand(ctx, "check-ref-format", "--branch", stem).Run() != nil {
		stem = "work"
	}
	name := stem
	for n := 2; t.valueOf(ctx, branches+name) != ""; n++ {
		name = fmt.Sprint(stem, "-", n)
	}
	return name
}

// workTrees lists the room's work trees that hold work which is nowhere else, whose files it does not keep, or that
// a direct room has in the project.
func (w *Workspace) workTrees(ctx context.Context) []WorkTree {
	var found []WorkTree
	for _, t := range w.inspectAll(ctx) {
		if len(t.Files) > 0 && w.wasExported(ctx, t) {
			t.Files = []string{}
		}
		t.InProject = w.traits.InPlace && t.inProject() && w.exists(t.linkedTree)
		if t.HasWork() || t.Unkept || t.InProject {
			t.newBranch = t.freeBranch(ctx)
			found = append(found, t)
		}
	}
	return found
}

// unappliedWorkTree describes the first work tree that has work, and how to get that out, or gives "".
func (w *Workspace) unappliedWorkTree(ctx context.Context, list func([]string) string) string {
	for _, t := range w.workTrees(ctx) {
		if t.HasWork() {
			return fmt.Sprintf("work in the work tree %s; %s", t.Describe(list), t.Advice(w.command))
		}
	}
	return ""
}

// withWorkTrees gives each detached HEAD of a repository's work trees a ref of its own.
func (w *Workspace) withWorkTrees(r repo, refs map[string]string) map[string]string {
	for _, t := range w.linkedTrees() {
		if head := readLine(w.tree, t.admin+"/HEAD"); t.at == r.at && isObjectName(head) {
			refs[workTreeRefs+path.Base(t.admin)] = head
		}
	}
	return refs
}

// workTreeRefsOf gives the refs that a repository's work trees have checked out, as withWorkTrees names them.
func (w *Workspace) workTreeRefsOf(r repo) map[string]bool {
	refs := map[string]bool{}
	for _, t := range w.linkedTrees() {
		if t.at == r.at {
			refs[cmp.Or(branchOf(readLine(w.tree, t.admin+"/HEAD")), workTreeRefs+path.Base(t.admin))] = true
		}
	}
	return refs
}

func (w *Workspace) inspectAll(ctx context.Context) []WorkTree {
	all := w.linkedTrees()
	var trees []WorkTree
	for _, r := range w.repos() {
		own := slices.DeleteFunc(slices.Clone(all), func(t linkedTree) bool { return t.at != r.at })
		if len(own) > 0 {
			trees = append(trees, w.inspectRepo(ctx, r, own, all)...)
		}
	}
	return trees
}

// inspectRepo looks into the work trees of one repository.
func (w *Workspace) inspectRepo(ctx context.Context, r repo, own, all []linkedTree) []WorkTree {
	head, refs, err := w.roomRefs(ctx, r)
	var trees []WorkTree
	var tips []string
	for _, t := range own {
		at := readLine(w.tree, t.admin+"/HEAD")
		tree := WorkTree{Path: t.path, Branch: shortRef(branchOf(at)), Files: []string{}, Unkept: t.place.Folder == "" || t.place.Emptied, linkedTree: t}
		if tip := resolve(at, refs); isObjectName(tip) {
			tree.Head = tip
			tips = append(tips, tip)
		} else if branchOf(at) == "" || tip != "" {
			tree.Problem = "its HEAD cannot be read"
		}
		trees = append(trees, tree)
	}
	safe := slices.Concat(r.known(), sortedKeys(r.Exported))
	var store bare
	if err == nil {
		for name, tip := range refs {
			if strings.HasPrefix(name, "refs/remotes/") && isObjectName(tip) && r.isNew(tip) {
				safe, tips = append(safe, tip), append(tips, tip)
			}
		}
		if tip := resolve(head, refs); isObjectName(tip) {
			safe, tips = append(safe, tip), append(tips, tip)
		}
		// With the other branches, which a review would otherwise take again.
		for _, name := range r.stranded(head, w.withStashes(r, refs)) {
			tips = append(tips, refs[name])
		}
		store, err = w.takeObjects(ctx, r, tips)
	}
	for i := range trees {
		t, failure := &trees[i], err
		if t.store = store; failure == nil && t.Problem == "" {
			failure = w.inspect(ctx, t, safe, all)
		}
		if failure != nil {
			t.Problem = fmt.Sprintf("it cannot be read: %.300s", failure)
		}
	}
	return trees
}

// inspect counts the commits that the safe ones do not reach, and lists the uncommitted files.
func (w *Workspace) inspect(ctx context.Context, t *WorkTree, safe []string, all []linkedTree) error {
	committed := map[string]blob{}
	if t.Head != "" {
		list, err := t.store.walk(ctx, []string{t.Head}, safe, "rev-list")
		if err != nil {
			return err
		}
		if list != "" && !t.keeps(ctx, t.Head) {
			t.Commits = len(strings.Fields(list))
		}
		files, err := t.store.compare(ctx, "", t.Head)
		if err != nil {
			return err
		}
		for _, f := range files {
			committed[f.Path] = parseBlob(f.New)
		}
	}
	if t.place.Folder == "" || t.inProject() && !w.workTreeFolders()[t.name] { // whose files a diff shows, if there are any
		return nil
	}
	root, name := w.rootOf(t.linkedTree)
	dir, err := root.Sub(name)
	if safefs.Absent(err) { // the room has removed it
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	apart := map[string]bool{}
	for _, other := range all {
		if name, nested := strings.CutPrefix(other.path, t.path+"/"); nested {
			apart[name] = true
		}
	}
	t.Files, err = w.uncommitted(ctx, t.linkedTree, dir, committed, apart)
	if root == w.host { // a direct room may call any folder its work tree, and must not get what is hidden there into a commit
		t.Files = slices.DeleteFunc(t.Files, func(file string) bool {
			_, tracked := committed[file]
			return covered(w.Hidden, name+"/"+file) || !tracked && LooksSecret(w.host, name+"/"+file, false)
		})
	}
	return err
}

// An indexedFile is what a work tree's index says of a file.
type indexedFile struct {
	stat []byte
	id   string
}

// uncommitted lists the paths at which a work tree differs from its commit, as git status would. It does not look into the folders that are apart.
func (w *Workspace) uncommitted(ctx context.Context, t linkedTree, dir *safefs.Dir, committed map[string]blob, apart map[string]bool) ([]string, error) {
	index, folders := map[string]indexedFile{}, map[string]bool{}
	data, _ := w.tree.ReadFile(t.admin+"/index", maxIndex) // without one, each file is read
	indexInfo, _ := w.tree.Stat(t.admin + "/index")
	indexEntries(data, t.hashSize(), func(name, stat []byte) {
		index[string(name)] = indexedFile{stat[:statSize], hex.EncodeToString(stat[statSize:])}
		addParents(folders, string(name))
	})
	for name, b := range committed {
		addParents(folders, name)
		apart[name] = !b.kind.isFile() // a submodule
	}
	l, err := scanner{
		root: dir, excludes: w.Git.Excludes,
		reserved: func(name string) bool { return name == ".git"+asideSuffix || Project{}.reserved(name) },
		enter:    func(name string, ignored bool) bool { return !apart[name] && (!ignored || folders[name]) },
	}.scan(ctx, ".")
	if err != nil {
		return nil, err
	}
	if skips := l.skips(); len(skips) > 0 {
		return nil, errors.New(skips[0].Path + ": " + skips[0].Reason)
	}
	files := []string{}
	for name, it := range l.items {
		b, inCommit := committed[name]
		indexed, inIndex := index[name]
		switch {
		case !kindOf(it.Mode).isFile() || it.ignored && !inCommit && !inIndex:
		case inIndex && indexed.id == b.id && kindOf(it.Mode) == b.kind && sameStat(indexed.stat, it.Info) && it.Mtime < indexInfo.Mtime:
		case !inCommit || !t.isBlob(dir, name, b):
			files = append(files, name)
		}
	}
	_, notSparse := w.tree.Stat(t.admin + "/info/sparse-checkout")
	for name, b := range committed {
		_, inIndex := index[name]
		// A missing file was never there if the checkout is sparse, or has not been made.
		if it, present := l.items[name]; b.kind.isFile() && (!present || it.Mode.IsDir()) && len(data) > 0 && (notSparse != nil || !inIndex) {
			files = append(files, name)
		}
	}
	slices.Sort(files)
	return files, nil
}
