package workspace

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/workspace/reachable"
)

// A room never sees objectsDir, which has the user's stashes and dropped commits too. It sees one of two views of that.
// Only the host's records choose what goes into them, never a name that the room has written; keepWork is the one exception.
const (
	shownDir   = "shown"     // what the refs and the indexes that the room has ever been given lead to
	narrowDir  = "reachable" // the part of that which a room far from the host is sent: see SyncOptions.OnlyReachable
	filledFile = "filled"    // in either, a digest of the recorded commits that it has
)

// objectView gives one of the two, by the name of its folder.
func (w *Workspace) objectView(name string) reachable.View {
	v := reachable.View{
		Dir:    w.path(name),
		Source: w.path(objectsDir),
		Peers: func() []string {
			views := append(w.inPeers(shownDir, narrowDir), w.path(shownDir), w.path(narrowDir))
			return slices.DeleteFunc(views, func(dir string) bool { return dir == w.path(name) })
		},
		Git: func(ctx context.Context, gitDir, input string, args ...string) (string, error) {
			cmd := bare{gitDir}.git(ctx, args...)
			cmd.Stdin = strings.NewReader(input)
			return gitOutput(cmd)
		},
		Link: func(from, to string) error {
			if exists(to) {
				return nil
			}
			return linkOrCopy(from, to)
		},
	}
	if name == shownDir { // the other has fewer: see linkCheckedOutLFS
		v.LFS = w.path(lfsDir)
	}
	return v
}

// show adds objects of one repository to a view.
func (w *Workspace) show(ctx context.Context, v reachable.View, r repo, selected reachable.Selection) error {
	if err := w.markUnflushed(copiesMark); err != nil {
		return err
	}
	var shallow []byte
	if r.commonDir != "" {
		shallow, _ = os.ReadFile(filepath.Join(r.commonDir, "shallow")) // few have one
	}
	selected.Tips = slices.DeleteFunc(slices.Clone(selected.Tips), func(tip string) bool { return !isObjectName(tip) })
	err := v.Add(ctx, reachable.Repository{Name: r.at, HashSize: r.hashSize(), Shallow: string(shallow)}, selected)
	if err != nil && ctx.Err() == nil && !IsFull(err) {
		return fmt.Errorf("choosing the history for the room: %w; check the project with git fsck", err)
	}
	return err
}

// showGiven shows the room what the project's refs and index lead to. It comes before the room is given those, and after
// borrowObjects. With narrow, the refs must be those that narrowRefs has left.
func (w *Workspace) showGiven(ctx context.Context, r repo, host *repository, narrow bool) error {
	indexed, err := r.indexObjects(ctx, host)
	if err != nil {
		return err
	}
	given := reachable.Selection{Tips: host.tips(), Head: host.tip(), Objects: indexed}
	recorded := r.recordedTips()
	all := given
	all.Tips = slices.Concat(given.Tips, recorded)
	if err := w.show(ctx, w.objectView(shownDir), r, all); err != nil {
		return err
	}
	if err := w.state.WriteUnflushed(filledName(shownDir, r), tipsDigest(recorded)); err != nil || !narrow {
		return err
	}
	return w.show(ctx, w.objectView(narrowDir), r, given)
}

// showCheckout is showGiven for a room that gets only the project's HEAD and index.
func (w *Workspace) showCheckout(ctx context.Context, r repo, host *repository) error {
	return w.showGiven(ctx, r, &repository{head: host.tip(), indexFile: host.indexFile}, w.Git.Narrow)
}

// indexObjects lists the objects that a room gets for its index, beyond the tree of its HEAD: what is staged, the stages of
// conflicts, and the trees that the index caches. It alone chooses them, and by host.indexFile alone. So a staged file
// stays out if that is by then a copy of the index without it, as keepToCommitted makes one.
func (r repo) indexObjects(ctx context.Context, host *repository) ([]string, error) {
	args := []string{"--no-replace-objects", "rev-list", "--single-worktree", "--objects", "--no-object-names", "--missing=allow-any", "--ignore-missing", "--indexed-objects"}
	if tip := host.tip(); isObjectName(tip) {
		args = append(args, "^"+tip+"^{tree}")
	}
	cmd := r.gitCommand(ctx, append(args, "--")...)
	cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+host.indexFile)
	out, err := gitOutput(cmd)
	return strings.Fields(out), err
}

// recordedTips lists the project's commits on which the room's may rest.
func (r repo) recordedTips() []string {
	return append(sortedKeys(r.Tips), commitsOf(r.Onto, r.Last)...)
}

func filledName(view string, r repo) string {
	return fmt.Sprintf("%s/%s-%.8x", view, filledFile, sha256.Sum256([]byte(r.at)))
}

func tipsDigest(tips []string) []byte {
	distinct := slices.Compact(slices.Sorted(slices.Values(tips)))
	return fmt.Appendf(nil, "%x", sha256.Sum256([]byte(strings.Join(distinct, " "))))
}

// showRecorded brings a view up to what the manifest says, which an apply, a restore or a recovery may have changed. If
// it is there already, this starts no process.
func (w *Workspace) showRecorded(ctx context.Context, view string, tipsOf func(repo) []string) error {
	if err := w.state.MkdirAll(view + "/" + objectsDir); err != nil {
		return err
	}
	for _, r := range w.repos() {
		tips := tipsOf(r)
		digest := tipsDigest(tips)
		if filled, _ := w.state.ReadFile(filledName(view, r), int64(len(digest))); slices.Equal(filled, digest) {
			continue
		}
		if err := w.show(ctx, w.objectView(view), r, reachable.Selection{Tips: tips, Head: r.tip()}); err != nil {
			return err
		}
		if view == narrowDir {
			if err := w.linkCheckedOutLFS(ctx, r); err != nil {
				return err
			}
		}
		if err := w.state.WriteUnflushed(filledName(view, r), digest); err != nil {
			return err
		}
	}
	return nil
}

// seenObjects gives the folder of all the project's objects that the room has seen, for a git that reads its repository.
func (w *Workspace) seenObjects(ctx context.Context) (string, error) {
	if w.OnlyShown {
		return w.path(shownDir + "/" + objectsDir), w.showRecorded(ctx, shownDir, repo.recordedTips)
	}
	if _, err := w.state.Stat(narrowMark); err == nil { // an earlier release has run it far from the host
		return w.path(narrowDir + "/" + objectsDir), w.showRecorded(ctx, narrowDir, repo.givenTips)
	}
	return w.path(objectsDir), nil
}

// objectMounts gives a run its view of the objects.
func (s *syncer) objectMounts(ctx context.Context) ([]Mount, error) {
	if err := s.showRecorded(ctx, shownDir, repo.recordedTips); err != nil {
		return nil, err
	}
	if !s.OnlyShown {
		seen, err := s.seenObjects(ctx)
		if err != nil {
			return nil, err
		}
		if err := s.keepWork(ctx, seen, shownDir, repo.recordedTips); err != nil {
			return nil, err
		}
		s.OnlyShown, s.dirty = true, true
	}
	view := shownDir
	if s.options.OnlyReachable {
		view = narrowDir
		if err := s.enterNarrowView(ctx); err != nil {
			return nil, err
		}
	} else {
		s.leaveNarrowView()
	}
	mounts := []Mount{{Source: s.path(view + "/" + objectsDir), Target: s.shownAt(objectsDir)}}
	if _, err := s.state.Stat(view + "/" + lfsDir); err == nil {
		mounts = append(mounts, Mount{Source: s.path(view + "/" + lfsDir), Target: s.shownAt(lfsDir)})
	}
	return mounts, nil
}

// forgetFilled makes the next showRecorded look at a view again.
func (w *Workspace) forgetFilled(view string) (err error) {
	for _, r := range w.repos() {
		err = errors.Join(err, w.state.RemoveAll(filledName(view, r)))
	}
	return err
}

// mendView replaces a view's torn files by the borrowed ones, in steps that can be repeated.
func (w *Workspace) mendView(view string, torn []string) error {
	if len(torn) == 0 {
		return nil
	}
	if err := errors.Join(w.objectView(view).Distrust(), w.forgetFilled(view)); err != nil {
		return err
	}
	whole := view + "/whole"
	for _, name := range torn {
		file := view + "/" + objectsDir + "/" + name
		err := cmp.Or(w.state.RemoveAll(whole), linkOrCopy(w.path(objectsDir+"/"+name), w.path(whole)))
		if errors.Is(err, fs.ErrNotExist) { // the next walk finds its objects elsewhere
			err = w.state.Remove(file)
		} else if err == nil {
			err = w.state.Rename(whole, w.state, file)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// repackedBytes gives the size of the packs that were written for the views, and so are no links to the project's.
func (w *Workspace) repackedBytes() (bytes int64) {
	for _, view := range []string{shownDir, narrowDir} {
		packs, _ := w.state.Glance(view + "/" + objectsDir + "/pack") // it may have none
		for _, e := range packs {
			if _, err := w.state.Stat(objectsDir + "/pack/" + e.Name); err != nil {
				info, _ := w.state.Stat(view + "/" + objectsDir + "/pack/" + e.Name)
				bytes += info.Size
			}
		}
	}
	return bytes
}

// shelveViews deletes the views' objects, until the room next needs them.
func (w *Workspace) shelveViews() error {
	for _, view := range []string{shownDir, narrowDir} {
		if _, err := w.state.Stat(view); err != nil {
			continue
		}
		if err := w.forgetFilled(view); err != nil {
			return err
		}
		if err := w.objectView(view).Shelve([]int{sha1.Size, sha256.Size}); err != nil {
			return err
		}
	}
	return nil
}
