// Package reachable keeps a view of a git object store: a folder with only those objects that some commits and tags lead to.
//
// A view is made of hard links wherever it can be: to a loose object, and to a pack that holds nothing else. Only the
// rest is packed anew. The views of a project's rooms take files from each other in the same way, so on the disk they are
// one store, which needs no pruning: a file goes with the last view that has it. Nothing ever leaves a view, since a
// room's own commits may rest on anything that it has had.
package reachable

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Names in a view's folder. Only the first two are for a room to see.
const (
	ObjectsDir  = "objects"
	LFSDir      = "lfs"
	recordFile  = "record"
	emptiedFile = "shelved"
	gitDir      = "git" // a repository in which git reads the source, while objects are being added
)

// A View is a folder with a part of the objects in Source. One process at a time may change it.
type View struct {
	Dir    string
	Source string // a folder of objects, from which nothing vanishes meanwhile
	LFS    string // if set, a folder like .git/lfs, from which the view gets the files that its blobs point at
	// Peers lists the folders of other views, from which this one may take files. They may change or vanish at any time.
	Peers func() []string
	// Git runs git in a bare repository, with no settings but those there.
	Git func(ctx context.Context, gitDir, input string, args ...string) (string, error)
	// Link gives a file a second name.
	Link func(from, to string) error
}

// A Repository is one of those whose objects are in the source: a project's, or a submodule's.
type Repository struct {
	Name     string // the same in each view
	HashSize int
	Shallow  string // its file of that name
}

// A Selection says what a view is to have.
type Selection struct {
	Tips    []string // these, with all that they lead to
	Head    string   // the commit among them that is checked out, if any
	Objects []string // and just these
}

// Add gives the view the selected objects, as far as the source has them. It walks only the history that neither this
// view nor a peer has walked before.
func (v View) Add(ctx context.Context, repo Repository, selected Selection) error {
	f, err := v.newFiller(repo)
	if err != nil {
		return err
	}
	defer f.close()
	if err := f.addHistory(ctx, sortedSet(selected.Tips), selected.Head); err != nil {
		return err
	}
	if err := f.refill(ctx); err != nil {
		return err
	}
	if err := f.addSingly(ctx, selected.Objects); err != nil {
		return err
	}
	if err := f.linkLFS(); err != nil {
		return err
	}
	return f.record.write(v.Dir)
}

// A filler adds one repository's objects to a view.
type filler struct {
	View
	repo    Repository
	record  record
	history *history // the repository's, in the record
	partial bool     // the source is a partial clone's, which lacks objects on purpose
	indexes map[string]*packIndex
	loose   map[string]map[string]bool // the names in each of the source's folders of loose objects, once it has been listed
}

func (v View) newFiller(repo Repository) (*filler, error) {
	f := &filler{View: v, repo: repo, record: readRecord(v.Dir), indexes: map[string]*packIndex{}, loose: map[string]map[string]bool{}}
	if _, err := os.Stat(v.LFS); err != nil {
		f.LFS = ""
	}
	promisors := namesIn(v.Source, ".promisor")
	f.partial = len(promisors) > 0
	f.history = f.record.historyOf(repo.Name, digest(repo.Shallow, promisors, f.LFS != ""))
	if err := os.MkdirAll(filepath.Join(v.objects(), "pack"), 0o755); err != nil {
		return nil, err
	}
	return f, f.makeRepository()
}

func (f *filler) close() {
	for _, index := range f.indexes {
		index.close()
	}
	_ = os.RemoveAll(filepath.Join(f.Dir, gitDir)) // or the next filler does
}

func (v View) objects() string { return filepath.Join(v.Dir, ObjectsDir) }

// makeRepository writes a repository that borrows the source. It has no grafts, replacements or remotes, so git walks
// the history that a room will, and fetches nothing.
func (f *filler) makeRepository() error {
	dir := filepath.Join(f.Dir, gitDir)
	files := map[string]string{"HEAD": "ref: refs/heads/none\n", "config": "[core]\n\tbare = true\n", "objects/info/alternates": "../source\n"}
	if f.repo.HashSize == sha256Size {
		files["config"] += "\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n"
	}
	if f.repo.Shallow != "" {
		files["shallow"] = f.repo.Shallow
	}
	err := os.RemoveAll(dir)
	for _, name := range []string{"refs", "objects/info", "objects/pack"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(dir, name), 0o700))
	}
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return errors.Join(err, os.Symlink(f.Source, filepath.Join(dir, "source")))
}

// git runs git with one line of input for each item.
func (f *filler) git(ctx context.Context, input []string, args ...string) (string, error) {
	return f.Git(ctx, filepath.Join(f.Dir, gitDir), strings.Join(input, "\n")+"\n", args...)
}

// An object is what git cat-file says of one.
type object struct {
	id, kind string
	size     int64
}

// describe leaves out the objects that the source lacks.
func (f *filler) describe(ctx context.Context, names []string) ([]object, error) {
	if len(names) == 0 {
		return nil, nil
	}
	out, err := f.git(ctx, names, "cat-file", "--batch-check", "--buffer")
	var found []object
	for line := range strings.SplitSeq(out, "\n") {
		var o object
		if _, err := fmt.Sscan(line, &o.id, &o.kind, &o.size); err == nil {
			found = append(found, o)
		}
	}
	return found, err
}

// present leaves out the objects that the source lacks.
func (f *filler) present(ctx context.Context, ids []string) (found []string, err error) {
	objects, err := f.describe(ctx, ids)
	for _, o := range objects {
		found = append(found, o.id)
	}
	return found, err
}

// walk lists the objects that the tips lead to and the known ones do not, and tells whether the source lacks any.
// It may also list some that are only in the older history of the known ones.
func (f *filler) walk(ctx context.Context, tips, known []string) (ids []string, missing bool, err error) {
	out, err := f.git(ctx, revisions(tips, known), "rev-list", "--objects", "--no-object-names", "--missing=print", "--ignore-missing", "--stdin")
	for id := range strings.FieldsSeq(out) {
		if id[0] == '?' {
			missing = true
		} else {
			ids = append(ids, id)
		}
	}
	return ids, missing, err
}

func revisions(tips, known []string) []string {
	lines := slices.Clone(tips)
	for _, tip := range known {
		lines = append(lines, "^"+tip)
	}
	return lines
}

// addSingly adds objects that belong to no layer, so that no peer inherits them.
func (f *filler) addSingly(ctx context.Context, ids []string) error {
	has := f.contentsOf(namesIn(f.objects(), ".idx"))
	lacking := slices.DeleteFunc(sortedSet(ids), func(id string) bool {
		return !f.isObjectName(id) || exists(filepath.Join(f.objects(), looseName(id))) || has.contains(id)
	})
	available, err := f.present(ctx, lacking)
	if err != nil {
		return err
	}
	if _, err := f.place(ctx, available, has, nil); err != nil {
		return err
	}
	pointers, err := f.pointersIn(ctx, available)
	f.record.Pointers = sortedSet(append(f.record.Pointers, pointers...))
	return err
}

func (f *filler) isObjectName(id string) bool { return isHex(id, 2*f.repo.HashSize) }

func isHex(text string, length int) bool {
	return len(text) == length && strings.Trim(text, "0123456789abcdef") == ""
}

func looseName(id string) string { return id[:2] + "/" + id[2:] }

// namesIn lists the files with one extension in the pack folder of a folder of objects, each as pack/NAME.
func namesIn(objects, extension string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(objects, "pack")) // there may be none
	for _, e := range entries {
		if filepath.Ext(e.Name()) == extension {
			names = append(names, "pack/"+e.Name())
		}
	}
	return names
}

// link gives a file a name in a folder that may be missing, unless that name is taken.
func (v View) link(from, to string) error {
	err := v.Link(from, to)
	if errors.Is(err, fs.ErrNotExist) && !exists(filepath.Dir(to)) && exists(from) {
		if err = os.MkdirAll(filepath.Dir(to), 0o755); err == nil {
			err = v.Link(from, to)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func setOf(items []string) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
