package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/githooks"
	"github.com/agent-room/room/internal/posix"
)

// hooksFile holds a knownHooks for each repository, so that a start asks git only after a change.
const hooksFile = "hooks"

type knownHooks struct {
	Plan    githooks.Plan
	Sources []string // the host's files that the plan was made from
	Stamp   string   // how they looked
}

// syncHooks gives each of the room's repositories the hooks that come with the project.
func (s *syncer) syncHooks(ctx context.Context) error {
	known := map[string]knownHooks{}
	if _, err := readGob(s.Workspace, hooksFile, &known); err != nil {
		clear(known) // it can all be read again
	}
	changed := false
	for _, r := range s.repos() {
		if r.gitDir == "" {
			continue
		}
		old := known[r.at]
		if old.Stamp != stamp(append(r.hookSettings(), old.Sources...)) {
			now, err := r.readHooks(ctx)
			if err != nil {
				return err
			}
			if left := slices.DeleteFunc(slices.Clone(now.Plan.Left), func(file string) bool { return slices.Contains(old.Plan.Left, file) }); len(left) > 0 {
				s.remark(r, "your own git hooks do not run in the room, since a script may hold a key: "+strings.Join(left, ", ")+"; to have one run there, move it into the project and link to it")
			}
			known[r.at], changed = now, true
		}
		if err := s.installHooks(r, known[r.at].Plan); err != nil {
			s.remark(r, "the project's git hooks cannot be set up in the room: "+strings.ReplaceAll(err.Error(), "\n", "; ")+"; mend its .git")
		}
	}
	if !changed {
		return nil
	}
	return writeGob(s.Workspace, hooksFile, known)
}

func (s *syncer) installHooks(r repo, plan githooks.Plan) error {
	git, err := s.tree.Sub(s.gitOf(r))
	if err != nil {
		return nil // a review names a .git that cannot be read
	}
	defer git.Close()
	root, files := r.Root, s.view()
	if posix.Mac && len(plan.Links) > 0 { // where a room may have its copy at another path, and never has its .git apart from it
		root = "../.."
	}
	if s.traits.InPlace {
		files = s.host
	}
	return githooks.Install(git, root, plan.ForRoom(func(name string) bool {
		_, err := files.Stat(r.at + name)
		return err == nil
	}))
}

// hookSettings lists the files in which core.hooksPath may come to be set, and HEAD, which can choose among included ones.
func (r repo) hookSettings() []string {
	home := os.Getenv("HOME")
	return []string{
		filepath.Join(r.commonDir, "config"), filepath.Join(r.gitDir, "config.worktree"), filepath.Join(r.gitDir, "HEAD"),
		cmp.Or(os.Getenv("GIT_CONFIG_GLOBAL"), home+"/.gitconfig"), filepath.Join(filepath.Dir(defaultExcludes()), "config"),
	}
}

func (r repo) readHooks(ctx context.Context) (knownHooks, error) {
	settings, err := r.readSettings(ctx)
	if err != nil {
		return knownHooks{}, err
	}
	source := githooks.Source{Root: r.Root, Hooks: filepath.Join(r.commonDir, "hooks"), Private: r.inReserved}
	source.Tracks = func(script []byte) bool {
		index := &repository{indexFile: filepath.Join(r.gitDir, "index")}
		_ = r.readIndex(ctx, index) // or the hook stays out
		id := r.blobID(script)
		return slices.ContainsFunc(sortedKeys(index.blobs), func(name string) bool { return index.blobs[name] == id })
	}
	origins := map[string]bool{}
	for _, s := range settings {
		if s.origin != "" {
			origins[s.origin] = true
		}
		if s.key == "core.hookspath" && s.origin != "" { // the other is our own, which turns hooks off for host git
			source.Hooks = settingPath(r.Root, s.value)
		}
	}
	plan, read := githooks.Read(source)
	sources := append(sortedKeys(origins), read...)
	return knownHooks{plan, sources, stamp(append(r.hookSettings(), sources...))}, nil
}

// stamp changes when any of the files does, or what it is a link to.
func stamp(files []string) string {
	sum := sha256.New()
	for _, file := range files {
		var st unix.Stat_t
		_ = unix.Stat(file, &st) // missing is a state too
		fmt.Fprintln(sum, file, st.Ino, st.Size, st.Mtim, st.Ctim)
	}
	return string(sum.Sum(nil))
}
