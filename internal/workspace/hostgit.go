package workspace

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// A repository is what host git says of the project. Asking changes nothing in it.
type repository struct {
	fingerprint  string
	head         string            // as in the file HEAD
	refs         map[string]string // branches, tags and remotes: an object, or "ref: NAME"
	blobs        map[string]string // the index
	submodules   map[string]bool
	inSubmodules []string // the files that they track
	settings     []setting
}

type setting struct{ key, value string }

// get gives a setting's last value.
func (r *repository) get(key string) string {
	for _, s := range slices.Backward(r.settings) {
		if s.key == key {
			return s.value
		}
	}
	return ""
}

// gitEnvironment is ours, less the variables that would point git at another repository, as they do in a hook.
func gitEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "GIT_") && !strings.HasPrefix(variable, "GIT_CONFIG_")
	})
}

// runGit runs a prepared command, and turns a failure into git's own words.
func runGit(cmd *exec.Cmd) error {
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	switch err := cmd.Run(); {
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("git is not on PATH; install it")
	case err != nil && cmd.ProcessState != nil && cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGPIPE:
		return syscall.EPIPE
	case err != nil && complaint.Len() > 0:
		return fmt.Errorf("git failed: %s", strings.Join(strings.Fields(complaint.String()), " "))
	default:
		return err
	}
}

func (p Project) git(ctx context.Context, args ...string) (string, error) {
	// Hooks and monitors can be tracked files, which a room may have edited.
	safe := []string{"-C", p.Root, "--no-optional-locks", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"}
	cmd := exec.CommandContext(ctx, "git", append(safe, args...)...)
	var out strings.Builder
	cmd.Env, cmd.Stdout = gitEnvironment(), &out
	err := runGit(cmd)
	return strings.TrimSuffix(out.String(), "\n"), err
}

func (p Project) readRepository(ctx context.Context) (*repository, error) {
	r := &repository{refs: map[string]string{}, blobs: map[string]string{}, submodules: map[string]bool{}}
	var group errgroup.Group
	group.Go(func() error { return p.readIndex(ctx, r, "") })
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
		if r.head = symbolic + branch; err != nil {
			r.head, err = p.git(ctx, "rev-parse", "--verify", "HEAD")
		}
		return err
	})
	return r, group.Wait()
}

// readIndex reads what the project tracks, or with a prefix what one of its submodules does.
func (p Project) readIndex(ctx context.Context, r *repository, prefix string) error {
	const gitlink = "160000"
	out, err := p.git(ctx, "ls-files", "--stage", "-z")
	for record := range strings.SplitSeq(out, "\x00") {
		about, name, _ := strings.Cut(record, "\t")
		fields := strings.Fields(about)
		switch {
		case len(fields) != 3:
			continue
		case prefix == "":
			r.blobs[name] = fields[1]
		default:
			r.inSubmodules = append(r.inSubmodules, prefix+name)
		}
		if fields[0] == gitlink {
			r.submodules[prefix+name] = true
			if sub := ProjectAt(filepath.Join(p.Root, name)); sub.gitDir != "" && sub.gitDir != p.gitDir {
				err = errors.Join(err, sub.readIndex(ctx, r, prefix+name+"/"))
			}
		}
	}
	return err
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
	for _, name := range []string{"HEAD", "index", "reftable/tables.list"} {
		add(filepath.Join(p.gitDir, name))
	}
	for _, name := range []string{"packed-refs", "shallow", "config", "info/exclude", "reftable/tables.list"} {
		add(filepath.Join(p.commonDir, name))
	}
	add(defaultExcludes())
	for _, name := range slices.Sorted(maps.Keys(submodules)) {
		add(filepath.Join(ProjectAt(filepath.Join(p.Root, name)).gitDir, "index"))
	}
	_ = filepath.WalkDir(filepath.Join(p.commonDir, "refs"), func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			add(path)
		}
		return nil
	})
	return string(hash.Sum(nil))
}

func defaultExcludes() string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), os.Getenv("HOME")+"/.config"), "git/ignore")
}

// excludes joins the user's and the repository's ignore patterns, the weaker first.
func (p Project) excludes(r *repository) string {
	global := cmp.Or(r.get("core.excludesfile"), defaultExcludes())
	if rest, ok := strings.CutPrefix(global, "~/"); ok {
		global = filepath.Join(os.Getenv("HOME"), rest)
	} else if !filepath.IsAbs(global) {
		global = filepath.Join(p.Root, global)
	}
	var all string
	for _, file := range []string{global, filepath.Join(p.commonDir, "info/exclude")} {
		data, _ := os.ReadFile(file) // as git does, take a missing file for an empty one
		all += strings.TrimPrefix(string(data), "\ufeff") + "\n"
	}
	return all
}
