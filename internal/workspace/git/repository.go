package git

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/xmaps"
)

// A Repository is what host git says of the project. Asking changes nothing in it.
type Repository struct {
	Fingerprint string
	Head        string            // as in the file HEAD
	Refs        map[string]string // branches, tags and remotes: an object, or "ref: NAME"
	Settings    []Setting
	IndexFile   string
	Blobs       map[string]string      // the index: each path's object
	Staged      []TreeChange           // where the index differs from HEAD
	Submodules  []string               // the submodules in the index
	Subs        map[string]*Repository // those that are checked out, at any depth, by their path in the project
}

// Tip returns the commit of HEAD, or "" on an unborn branch.
func (r *Repository) Tip() string { return ResolveHead(r.Head, r.Refs) }

// Tips lists the objects at the end of HEAD and of each ref.
func (r *Repository) Tips() []string {
	return CommitsOf(append(slices.Collect(maps.Values(r.Refs)), r.Tip())...)
}

// Setting gives a setting's last value.
func (r *Repository) Setting(key string) string {
	for _, s := range slices.Backward(r.Settings) {
		if s.Key == key {
			return s.Value
		}
	}
	return ""
}

// ReadRefs reads a repository's refs, HEAD and settings, but not its index. The functions in also run at the same time, and
// each may fill in other fields.
func (p Project) ReadRefs(ctx context.Context, also ...func(*Repository) error) (*Repository, error) {
	r := &Repository{
		Refs:      map[string]string{},
		Blobs:     map[string]string{},
		Subs:      map[string]*Repository{},
		IndexFile: filepath.Join(p.GitDir, "index"),
	}
	var group errgroup.Group
	for _, read := range also {
		group.Go(func() error { return read(r) })
	}
	group.Go(func() error {
		const format = "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)"
		out, err := p.Git(ctx, "for-each-ref", format, "refs/heads", "refs/tags", "refs/remotes")
		for record := range strings.SplitSeq(out, "\n") {
			if name, value, ok := strings.Cut(record, " "); ok {
				r.Refs[name] = value
			}
		}
		return err
	})
	group.Go(func() (err error) {
		r.Settings, err = p.ReadSettings(ctx)
		return err
	})
	group.Go(func() error {
		branch, err := p.Git(ctx, "symbolic-ref", "--quiet", "HEAD")
		r.Head = SymbolicPrefix + branch
		if err != nil && !errors.Is(err, ErrNoAnswer) { // HEAD is detached
			r.Head, err = p.Git(ctx, "rev-parse", "--verify", "HEAD")
		}
		return err
	})
	return r, group.Wait()
}

// ReadRepository reads a repository and its submodules.
func (p Project) ReadRepository(ctx context.Context) (*Repository, error) {
	readIndex := func(r *Repository) error { return p.ReadIndex(ctx, r) }
	readStaged := func(r *Repository) error { return p.ReadStaged(ctx, r) }
	r, err := p.ReadRefs(ctx, readIndex, readStaged)
	if err != nil {
		return nil, err
	}
	for _, name := range r.Submodules {
		if sub, ok := p.Submodule(name); ok {
			inner, err := sub.ReadRepository(ctx)
			if err != nil {
				return nil, err
			}
			r.Adopt(name, inner)
		}
	}
	return r, nil
}

// AllBlobs adds the submodules' indexes to r.Blobs, and returns that.
func (r *Repository) AllBlobs() map[string]string {
	for name, sub := range r.Subs {
		for file, id := range sub.Blobs {
			r.Blobs[name+"/"+file] = id
		}
	}
	return r.Blobs
}

// Adopt adds the submodule at the path name to r.Subs, with its own submodules.
func (r *Repository) Adopt(name string, sub *Repository) {
	r.Subs[name] = sub
	for deeper, other := range sub.Subs {
		r.Subs[name+"/"+deeper] = other
	}
}

// Gitlink is the mode of a submodule in a tree or an index.
const Gitlink = "160000"

// ReadIndex fills in r.Blobs and r.Submodules from r.IndexFile.
func (p Project) ReadIndex(ctx context.Context, r *Repository) error {
	cmd := p.Command(ctx, "ls-files", "--stage", "-z")
	cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+r.IndexFile)
	out, err := Output(cmd)
	r.Blobs = make(map[string]string, strings.Count(out, "\x00"))
	for record := range strings.SplitSeq(out, "\x00") {
		mode, rest, _ := strings.Cut(record, " ")
		id, rest, _ := strings.Cut(rest, " ")
		if _, name, ok := strings.Cut(rest, "\t"); ok {
			r.Blobs[name] = id
			if mode == Gitlink {
				r.Submodules = append(r.Submodules, name)
			}
		}
	}
	return err
}

// ReadStaged fills in r.Staged, which is how the index differs from HEAD.
func (p Project) ReadStaged(ctx context.Context, r *Repository) error {
	compare := func(tree string) (string, error) {
		return p.Git(ctx, "diff-index", "--cached", "--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=none", tree, "--")
	}
	out, err := compare("HEAD")
	if err != nil && !errors.Is(err, ErrNoAnswer) { // the branch is unborn
		var empty string
		if empty, err = p.Git(ctx, "hash-object", "-t", "tree", "--stdin"); err == nil {
			out, err = compare(empty)
		}
	}
	r.Staged = ParseRaw(out)
	return err
}

// StagedEntries gives the index's entry for each path at which it differs from HEAD.
func (r *Repository) StagedEntries() map[string]string {
	entries := make(map[string]string, len(r.Staged))
	for _, c := range r.Staged {
		entries[c.Path] = c.New
	}
	return entries
}

// Fingerprint changes when the index, a ref or the list of excludes does. Git replaces a ref by a
// rename, so the times of the folders are enough.
func (p Project) Fingerprint(submodules map[string]bool) string {
	hash := sha256.New()
	add := func(path string) {
		var st unix.Stat_t
		_ = unix.Stat(path, &st) // missing is a state too
		fmt.Fprintln(hash, path, st.Ino, st.Size, st.Mtim, st.Ctim)
	}
	fmt.Fprintln(hash, "staged") // so that no fingerprint matches from format 2, which did not record what is staged
	add(DefaultExcludes())
	for _, name := range append(xmaps.SortedKeys(submodules), ".") {
		repo := ProjectAt(filepath.Join(p.Root, name))
		if repo.GitDir == "" {
			continue
		}
		for _, name := range []string{"HEAD", "index", "reftable/tables.list"} {
			add(filepath.Join(repo.GitDir, name))
		}
		for _, name := range []string{"packed-refs", "shallow", "config", "info/exclude", "reftable/tables.list"} {
			add(filepath.Join(repo.CommonDir, name))
		}
		_ = filepath.WalkDir(filepath.Join(repo.CommonDir, "refs"), func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.IsDir() {
				add(path)
			}
			return nil
		})
	}
	return string(hash.Sum(nil))
}

// Signs reports whether the user's git signs its commits.
func (r *Repository) Signs() bool {
	return !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(r.Setting("commit.gpgsign")))
}
