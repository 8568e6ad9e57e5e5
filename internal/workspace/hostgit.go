package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/text"
)

// A repository is what host git says of the project. Asking changes nothing in it.
type repository struct {
	fingerprint string
	head        string            // as in the file HEAD
	refs        map[string]string // branches, tags and remotes: an object, or "ref: NAME"
	settings    []setting
	indexFile   string
	blobs       map[string]string      // the index
	staged      []treeChange           // where that differs from HEAD
	submodules  []string               // those in it
	subs        map[string]*repository // those that are checked out, at any depth, by their path in the project
}

func (r *repository) tip() string { return resolve(r.head, r.refs) }

// tips lists the objects at the end of HEAD and of each ref.
func (r *repository) tips() []string {
	return slices.DeleteFunc(append(slices.Collect(maps.Values(r.refs)), r.tip()), func(s string) bool { return !isObjectName(s) })
}

// get gives a setting's last value.
func (r *repository) get(key string) string {
	for _, s := range slices.Backward(r.settings) {
		if s.key == key {
			return s.value
		}
	}
	return ""
}

// redirectsGit knows the variables that would point git at another repository, as they do in a hook.
func redirectsGit(variable string) bool {
	return strings.HasPrefix(variable, "GIT_") && !strings.HasPrefix(variable, "GIT_CONFIG_")
}

// gitCommand prepares host git in the project.
func (p Project) gitCommand(ctx context.Context, args ...string) *gitCmd {
	// Hooks and monitors can be tracked files, which a room may have edited.
	safe := []string{"-C", p.Root, "--no-optional-locks", "--literal-pathspecs", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"}
	safe = append(safe, "-c", "core.fsync=all") // or a power cut after an apply could empty a ref or the index
	if p.foreign {                              // which may be another user's
		safe = append(safe, "-c", "safe.directory="+p.Root)
	}
	cmd := newGit(ctx, append(safe, args...)...)
	cmd.Env = slices.DeleteFunc(cmd.Env, redirectsGit)
	if p.foreign { // to fetch an object that a partial clone lacks, git would run what the settings say
		cmd.Env = append(cmd.Env, "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1")
	}
	return cmd
}

func (p Project) git(ctx context.Context, args ...string) (string, error) {
	return gitOutput(p.gitCommand(ctx, args...))
}

// readRefs reads all of a repository but its index.
func (p Project) readRefs(ctx context.Context, also ...func(*repository) error) (*repository, error) {
	r := &repository{refs: map[string]string{}, blobs: map[string]string{}, subs: map[string]*repository{}, indexFile: filepath.Join(p.gitDir, "index")}
	var group errgroup.Group
	for _, read := range also {
		group.Go(func() error { return read(r) })
	}
	group.Go(func() error {
		const format = "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)"
		out, err := p.git(ctx, "for-each-ref", format, "refs/heads", "refs/tags", "refs/remotes")
		for record := range strings.SplitSeq(out, "\n") {
			if name, value, ok := strings.Cut(record, " "); ok {
				r.refs[name] = value
			}
		}
		return err
	})
	group.Go(func() (err error) {
		r.settings, err = p.readSettings(ctx)
		return err
	})
	group.Go(func() error {
		branch, err := p.git(ctx, "symbolic-ref", "--quiet", "HEAD")
		if r.head = symbolic + branch; err != nil && !errors.Is(err, ErrNoAnswer) {
			r.head, err = p.git(ctx, "rev-parse", "--verify", "HEAD")
		}
		return err
	})
	return r, group.Wait()
}

// readRepository reads a repository and its submodules.
func (p Project) readRepository(ctx context.Context) (*repository, error) {
	r, err := p.readRefs(ctx, func(r *repository) error { return p.readIndex(ctx, r) }, func(r *repository) error { return p.readStaged(ctx, r) })
	if err != nil {
		return nil, err
	}
	for _, name := range r.submodules {
		if sub, ok := p.submodule(name); ok {
			inner, err := sub.readRepository(ctx)
			if err != nil {
				return nil, err
			}
			r.adopt(name, inner)
		}
	}
	return r, nil
}

// allBlobs adds the submodules' indexes to the repository's, and gives that.
func (r *repository) allBlobs() map[string]string {
	for name, sub := range r.subs {
		for file, id := range sub.blobs {
			r.blobs[name+"/"+file] = id
		}
	}
	return r.blobs
}

func (r *repository) adopt(name string, sub *repository) {
	r.subs[name] = sub
	for deeper, other := range sub.subs {
		r.subs[name+"/"+deeper] = other
	}
}

// submodule gives the submodule at a path, if it is checked out.
func (p Project) submodule(name string) (Project, bool) {
	root := filepath.Join(p.Root, name)
	if resolved, _ := filepath.EvalSymlinks(root); resolved != root || !filepath.IsLocal(name) || root == p.Root {
		return Project{}, false
	}
	sub := ProjectAt(root)
	sub.foreign = p.foreign
	return sub, sub.gitDir != "" && sub.gitDir != p.gitDir
}

const gitlink = "160000"

// readIndex reads what a repository tracks.
func (p Project) readIndex(ctx context.Context, r *repository) error {
	cmd := p.gitCommand(ctx, "ls-files", "--stage", "-z")
	cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+r.indexFile)
	out, err := gitOutput(cmd)
	r.blobs = make(map[string]string, strings.Count(out, "\x00"))
	for record := range strings.SplitSeq(out, "\x00") {
		mode, rest, _ := strings.Cut(record, " ")
		id, rest, _ := strings.Cut(rest, " ")
		if _, name, ok := strings.Cut(rest, "\t"); ok {
			if r.blobs[name] = id; mode == gitlink {
				r.submodules = append(r.submodules, name)
			}
		}
	}
	return err
}

// readStaged reads how the index differs from HEAD.
func (p Project) readStaged(ctx context.Context, r *repository) error {
	compare := func(tree string) (string, error) {
		return p.git(ctx, "diff-index", "--cached", "--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=none", tree, "--")
	}
	out, err := compare("HEAD")
	if err != nil && !errors.Is(err, ErrNoAnswer) { // the branch is unborn
		var empty string
		if empty, err = p.git(ctx, "hash-object", "-t", "tree", "--stdin"); err == nil {
			out, err = compare(empty)
		}
	}
	r.staged = parseRaw(out)
	return err
}

// stagedEntries gives the index's entry for each path at which it differs from HEAD.
func (r *repository) stagedEntries() map[string]string {
	entries := make(map[string]string, len(r.staged))
	for _, c := range r.staged {
		entries[c.Path] = c.New
	}
	return entries
}

// fingerprint changes when the index, a ref or the list of excludes does. Git replaces a ref by a
// rename, so the times of the folders are enough.
func (p Project) fingerprint(submodules map[string]bool) string {
	hash := sha256.New()
	add := func(path string) {
		var st unix.Stat_t
		_ = unix.Stat(path, &st) // missing is a state too
		fmt.Fprintln(hash, path, st.Ino, st.Size, st.Mtim, st.Ctim)
	}
	fmt.Fprintln(hash, "staged") // which a room of format 2 has yet to record
	add(defaultExcludes())
	for _, name := range append(sortedKeys(submodules), ".") {
		repo := ProjectAt(filepath.Join(p.Root, name))
		if repo.gitDir == "" {
			continue
		}
		for _, name := range []string{"HEAD", "index", "reftable/tables.list"} {
			add(filepath.Join(repo.gitDir, name))
		}
		for _, name := range []string{"packed-refs", "shallow", "config", "info/exclude", "reftable/tables.list"} {
			add(filepath.Join(repo.commonDir, name))
		}
		_ = filepath.WalkDir(filepath.Join(repo.commonDir, "refs"), func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.IsDir() {
				add(path)
			}
			return nil
		})
	}
	return string(hash.Sum(nil))
}

func defaultExcludes() string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), os.Getenv("HOME")+"/.config"), "git/ignore")
}

// excludes joins the user's and the repository's ignore patterns, the weaker first.
func (p Project) excludes(r *repository) string {
	global := settingPath(p.Root, cmp.Or(r.get("core.excludesfile"), defaultExcludes()))
	var all string
	for _, file := range []string{global, filepath.Join(p.commonDir, "info/exclude")} {
		data, _ := os.ReadFile(file) // as git does, take a missing file for an empty one
		all += text.TrimBOM(string(data)) + "\n"
	}
	return all
}
