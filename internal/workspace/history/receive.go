package history

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// Limits on taking commits out of a room.
const (
	maxPack = "2147483648" // bytes
	// A few bytes of a pack can stand for any number. Git streams a large file, so this leaves out no honest pack.
	maxObject = "1g"
	packTime  = 10 * time.Minute
)

// TakeObjects gives a repository of ours that has all that the tips reach. Git reads the room's objects
// behind a boundary and sends a pack, in which host git checks every object as it would from a stranger.
func TakeObjects(ctx context.Context, w *store.Workspace, r store.Repo, tips []string) (git.Bare, error) {
	name := fmt.Sprintf("%.8x", sha256.Sum256([]byte(r.At)))
	dir := store.HistoryDir + "/" + name
	checkedFile := dir + "/checked" // the tips that an earlier call has taken
	checked, _ := w.State.ReadFile(checkedFile, git.MaxRefs)
	complete := !slices.ContainsFunc(tips, func(tip string) bool { return !r.Tips[tip] && !strings.Contains(string(checked), tip) })
	if !complete {
		if err := w.State.RemoveAll(dir); err != nil {
			return git.Bare{}, err
		}
	}
	b, err := w.OpenBare(name, r.IDSize())
	if err != nil {
		return b, err
	}
	if shallow, readErr := os.ReadFile(filepath.Join(r.CommonDir, "shallow")); readErr == nil && r.CommonDir != "" {
		err = w.State.WriteFile(dir+"/shallow", shallow)
	}
	if err != nil || complete {
		return b, err
	}
	if err := refuseSpecialFiles(ctx, w, r); err != nil {
		return b, err
	}
	if err := receiveChecked(ctx, w, r, b, tips); err != nil {
		return b, err
	}
	if err := w.State.WriteFile(checkedFile, []byte(strings.Join(tips, "\n"))); err != nil {
		return b, err
	}
	return w.OpenBare(name, r.IDSize())
}

// refuseSpecialFiles fails if the room's folder of objects has anything but folders and regular files. Git would wait
// on a FIFO for ever.
func refuseSpecialFiles(ctx context.Context, w *store.Workspace, r store.Repo) error {
	l, err := scan.ListAll(ctx, w.Tree, w.GitDirOf(r)+"/objects")
	if err != nil {
		return err
	}
	for name, it := range l.Items {
		if !it.Mode.IsDir() && !it.Mode.IsRegular() {
			return fmt.Errorf("%s is not a regular file", name)
		}
	}
	return nil
}

// receiveChecked fills an empty repository with what the tips reach, and leaves it borrowing only the objects that the room sees.
// So commits that name any other object of the project's are refused, and no replay or apply can fetch that for the room.
func receiveChecked(ctx context.Context, w *store.Workspace, r store.Repo, b git.Bare, tips []string) error {
	seen, err := objects.SeenDir(ctx, w)
	if err != nil {
		return err
	}
	if _, err := w.Project.MakeBare(b.Dir, r.IDSize(), seen); err != nil {
		return err
	}
	borrowed := git.CommitsOf(xmaps.SortedKeys(r.Tips)...)
	if err := receivePack(ctx, w, r, b, seen, git.Revisions(append(git.CommitsOf(r.Agreed), tips...), borrowed)); err != nil {
		return err
	}
	for _, tip := range tips {
		if !b.HasObject(ctx, tip) {
			return fmt.Errorf("the room's git does not have %s", tip)
		}
	}
	_, err = b.Walk(ctx, tips, borrowed, "rev-list", "--objects", "--quiet")
	return err
}

// receivePack has a job behind a boundary pack the revisions, and host git check and index that pack in b.
func receivePack(ctx context.Context, w *store.Workspace, r store.Repo, b git.Bare, seen string, revisions io.Reader) error {
	ctx, cancel := context.WithTimeoutCause(ctx, packTime, errors.New("the room's git took more than ten minutes to send them"))
	defer cancel()
	reader, writer := io.Pipe()
	const send = "git -c core.commitGraph=false rev-list --objects --ignore-missing --stdin | git pack-objects -q --stdout"
	job := NewJob(w, r, b, seen, send)
	job.Stdin = revisions
	job.Stdout = writer
	sent := make(chan error, 1)
	go func() {
		sent <- w.Config.Inside(ctx, job)
		writer.Close()
	}()
	cmd := b.Git(ctx, "index-pack", "--stdin", "--fsck-objects", "--max-input-size="+maxPack)
	cmd.Stdin = reader
	cmd.WaitDelay = time.Second
	cmd.Env = append(cmd.Env, "GIT_ALLOC_LIMIT="+maxObject)
	err := git.Run(cmd)
	reader.Close()
	defer time.AfterFunc(time.Second, cancel).Stop() // the job has nothing more to do, so end it if it lingers
	if sendErr := <-sent; errors.Is(err, git.ErrInputEnded) {
		return cmp.Or(sendErr, err)
	}
	return err
}
