package syncer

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
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// hooksFile holds a HooksRecord for each repository, so that a start asks git only after a change.
const hooksFile = "hooks"

// A HooksRecord says which hooks a repository had when git was last asked.
type HooksRecord struct {
	Plan    githooks.Plan
	Sources []string // the host's files that the plan was made from
	Stamp   string   // how they looked
}

// syncHooks gives each of the room's repositories the hooks that come with the project.
func (s *Pass) syncHooks(ctx context.Context) error {
	known := map[string]HooksRecord{}
	if _, err := store.ReadGob(s.Workspace, hooksFile, &known); err != nil {
		clear(known) // it can all be read again
	}
	changed := false
	for _, r := range s.Repos() {
		if r.GitDir == "" {
			continue
		}
		old := known[r.At]
		if old.Stamp != stamp(append(hookSettings(r), old.Sources...)) {
			now, err := readHooks(ctx, r)
			if err != nil {
				return err
			}
			left := slices.DeleteFunc(slices.Clone(now.Plan.Left), func(file string) bool { return slices.Contains(old.Plan.Left, file) })
			if len(left) > 0 {
				s.Remark(r, "your own git hooks do not run in the room, since a script may hold a key: "+strings.Join(left, ", ")+
					"; to have one run there, move it into the project and link to it")
			}
			known[r.At] = now
			changed = true
		}
		if err := s.installHooks(r, known[r.At].Plan); err != nil {
			s.Remark(r, "the project's git hooks cannot be set up in the room: "+strings.ReplaceAll(err.Error(), "\n", "; ")+"; mend its .git")
		}
	}
	if !changed {
		return nil
	}
	return store.WriteGob(s.Workspace, hooksFile, known)
}

// installHooks writes the hooks into one of the room's repositories, less those whose scripts the room does not have.
func (s *Pass) installHooks(r store.Repo, plan githooks.Plan) error {
	gitDir, err := s.Tree.Sub(s.GitDirOf(r))
	if err != nil {
		return nil // a review names a .git that cannot be read
	}
	defer gitDir.Close()
	root := r.Root
	files := s.View()
	if posix.Mac && len(plan.Links) > 0 { // where a room may have its copy at another path, and never has its .git apart from it
		root = "../.."
	}
	if s.Traits.EditsProject {
		files = s.Host
	}
	return githooks.Install(gitDir, root, plan.ForRoom(func(name string) bool {
		_, err := files.Stat(r.At + name)
		return err == nil
	}))
}

// hookSettings lists the files in which core.hooksPath may come to be set, and HEAD, which can choose among included ones.
func hookSettings(r store.Repo) []string {
	home := os.Getenv("HOME")
	return []string{
		filepath.Join(r.CommonDir, "config"), filepath.Join(r.GitDir, "config.worktree"), filepath.Join(r.GitDir, "HEAD"),
		cmp.Or(os.Getenv("GIT_CONFIG_GLOBAL"), home+"/.gitconfig"), filepath.Join(filepath.Dir(git.DefaultExcludes()), "config"),
	}
}

// readHooks asks git where a repository's hooks are, and reads them.
func readHooks(ctx context.Context, r store.Repo) (HooksRecord, error) {
	settings, err := r.ReadSettings(ctx)
	if err != nil {
		return HooksRecord{}, err
	}
	source := githooks.Source{Root: r.Root, Hooks: filepath.Join(r.CommonDir, "hooks"), Private: r.InReserved}
	source.Tracks = func(script []byte) bool {
		index := &git.Repository{IndexFile: filepath.Join(r.GitDir, "index")}
		_ = r.ReadIndex(ctx, index) // or the hook stays out
		id := r.BlobID(script)
		return slices.ContainsFunc(xmaps.SortedKeys(index.Blobs), func(name string) bool { return index.Blobs[name] == id })
	}
	origins := map[string]bool{}
	for _, s := range settings {
		if s.Origin != "" {
			origins[s.Origin] = true
		}
		if s.Key == "core.hookspath" && s.Origin != "" { // the other is our own, which turns hooks off for host git
			source.Hooks = git.SettingPath(r.Root, s.Value)
		}
	}
	plan, read := githooks.Read(source)
	sources := append(xmaps.SortedKeys(origins), read...)
	return HooksRecord{plan, sources, stamp(append(hookSettings(r), sources...))}, nil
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
