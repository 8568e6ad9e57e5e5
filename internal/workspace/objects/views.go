// Package objects gives a room the project's git history without giving it the project's .git.
//
// Borrow links all of the project's objects into the room's state, for host git alone. The room's own git has a view as its
// alternate: a folder with only those objects that the refs and indexes it was given lead to.
package objects

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/reachable"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// The folders of the two views. A room never sees store.ObjectsDir, which has the user's stashes and dropped commits too. Only
// the host's records choose what goes into a view, never a name that the room has written. The one exception is a room that moves to a view with fewer objects. It keeps those
// that it has seen and that its work rests on: see history.ListWork.
const (
	ShownDir   = "shown"     // what the refs and the indexes that the room has ever been given lead to
	NarrowDir  = "reachable" // the part of that which a room far from the host is sent: see syncer.Options.OnlyReachable
	filledFile = "filled"    // in either, a digest of the recorded commits that it has
)

// OpenView returns the view in the folder name, which is ShownDir or NarrowDir.
func OpenView(w *store.Workspace, name string) reachable.View {
	v := reachable.View{
		Dir:    w.Path(name),
		Source: w.Path(store.ObjectsDir),
		Peers: func() []string {
			views := append(inPeers(w, ShownDir, NarrowDir), w.Path(ShownDir), w.Path(NarrowDir))
			return slices.DeleteFunc(views, func(dir string) bool { return dir == w.Path(name) })
		},
		Git: func(ctx context.Context, gitDir, input string, args ...string) (string, error) {
			cmd := w.Project.Bare(gitDir).Git(ctx, args...)
			cmd.Stdin = strings.NewReader(input)
			return git.Output(cmd)
		},
		Link: func(from, to string) error {
			if content.Exists(to) {
				return nil
			}
			return linkOrCopy(from, to)
		},
	}
	if name == ShownDir { // the other has fewer: see linkCheckedOutLFS
		v.LFS = w.Path(store.LFSDir)
	}
	return v
}

// Show adds objects of one repository to a view.
func Show(ctx context.Context, w *store.Workspace, v reachable.View, r store.Repo, selected reachable.Selection) error {
	if err := w.Unflushed().Mark(store.CopiesMark); err != nil {
		return err
	}
	var shallow []byte
	if r.CommonDir != "" {
		shallow, _ = os.ReadFile(filepath.Join(r.CommonDir, "shallow")) // few have one
	}
	selected.Tips = git.CommitsOf(slices.Clone(selected.Tips)...)
	err := v.Add(ctx, reachable.Repository{Name: r.At, HashSize: r.IDSize(), Shallow: string(shallow)}, selected)
	if err != nil && ctx.Err() == nil && !store.IsDiskFull(err) {
		return fmt.Errorf("choosing the history for the room: %w; check the project with git fsck", err)
	}
	return err
}

// ShowGiven shows the room what the project's refs and index lead to. Call it after Borrow, and before the room is given those.
// With narrow it fills the narrow view too, and the refs must be those that NarrowRefs has left.
func ShowGiven(ctx context.Context, w *store.Workspace, r store.Repo, host *git.Repository, narrow bool) error {
	indexed, err := indexObjects(ctx, r, host)
	if err != nil {
		return err
	}
	given := reachable.Selection{Tips: host.Tips(), Head: host.Tip(), Objects: indexed}
	recorded := RecordedTips(r)
	all := given
	all.Tips = slices.Concat(given.Tips, recorded)
	if err := Show(ctx, w, OpenView(w, ShownDir), r, all); err != nil {
		return err
	}
	if err := w.State.WriteUnflushed(filledName(ShownDir, r), tipsDigest(recorded)); err != nil || !narrow {
		return err
	}
	return Show(ctx, w, OpenView(w, NarrowDir), r, given)
}

// ShowCheckout is ShowGiven for a room that gets only the project's HEAD and index.
func ShowCheckout(ctx context.Context, w *store.Workspace, r store.Repo, host *git.Repository) error {
	return ShowGiven(ctx, w, r, &git.Repository{Head: host.Tip(), IndexFile: host.IndexFile}, w.Git.Narrow)
}

// indexObjects lists the objects that a room gets for its index, beyond the tree of its HEAD: what is staged, the stages of
// conflicts, and the trees that the index caches. It alone chooses them, and by host.IndexFile alone. So a staged secret stays
// out if package screen has pointed that at a copy of the index without it.
func indexObjects(ctx context.Context, r store.Repo, host *git.Repository) ([]string, error) {
	args := []string{
		"--no-replace-objects", "rev-list", "--single-worktree", "--objects", "--no-object-names",
		"--missing=allow-any", "--ignore-missing", "--indexed-objects",
	}
	if tip := host.Tip(); git.IsObjectName(tip) {
		args = append(args, "^"+tip+"^{tree}")
	}
	cmd := r.Command(ctx, append(args, "--")...)
	cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+host.IndexFile)
	out, err := git.Output(cmd)
	return strings.Fields(out), err
}

// RecordedTips lists the project's commits on which the room's may rest.
func RecordedTips(r store.Repo) []string {
	return append(xmaps.SortedKeys(r.Tips), git.CommitsOf(r.Onto, r.Last)...)
}

// filledName returns the file in which a view keeps the tipsDigest of what it has of one repository.
func filledName(view string, r store.Repo) string {
	return fmt.Sprintf("%s/%s-%.8x", view, filledFile, sha256.Sum256([]byte(r.At)))
}

// tipsDigest identifies a set of commits.
func tipsDigest(tips []string) []byte {
	distinct := slices.Compact(slices.Sorted(slices.Values(tips)))
	return fmt.Appendf(nil, "%x", sha256.Sum256([]byte(strings.Join(distinct, " "))))
}

// ShowRecorded brings a view up to what the manifest says, which an apply, a restore or a recovery may have changed. If
// it is there already, this starts no process.
func ShowRecorded(ctx context.Context, w *store.Workspace, view string, tipsOf func(store.Repo) []string) error {
	if err := w.State.MkdirAll(view + "/" + store.ObjectsDir); err != nil {
		return err
	}
	for _, r := range w.Repos() {
		tips := tipsOf(r)
		digest := tipsDigest(tips)
		if filled, _ := w.State.ReadFile(filledName(view, r), int64(len(digest))); slices.Equal(filled, digest) {
			continue
		}
		if err := Show(ctx, w, OpenView(w, view), r, reachable.Selection{Tips: tips, Head: r.Tip()}); err != nil {
			return err
		}
		if view == NarrowDir {
			if err := linkCheckedOutLFS(ctx, w, r); err != nil {
				return err
			}
		}
		if err := w.State.WriteUnflushed(filledName(view, r), digest); err != nil {
			return err
		}
	}
	return nil
}

// SeenDir gives the folder of all the project's objects that the room has seen, for a git that reads its repository.
func SeenDir(ctx context.Context, w *store.Workspace) (string, error) {
	if w.OnlyShown {
		return w.Path(ShownDir + "/" + store.ObjectsDir), ShowRecorded(ctx, w, ShownDir, RecordedTips)
	}
	if _, err := w.State.Stat(NarrowMark); err == nil { // an earlier release has run it far from the host
		return w.Path(NarrowDir + "/" + store.ObjectsDir), ShowRecorded(ctx, w, NarrowDir, GivenTips)
	}
	return w.Path(store.ObjectsDir), nil
}
