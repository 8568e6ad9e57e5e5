package replay

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/agent-room/room/internal/update"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
)

// unseenTips lists what a room must be sent of the project's. One that is not running gets that with the borrowed objects.
func unseenTips(s *syncer.Pass, host *git.Repository) []string {
	if !s.Config.Running {
		return nil
	}
	tips := host.Tips()
	for _, c := range host.Staged {
		if b := git.ParseBlob(c.New); b.Kind.IsFile() {
			tips = append(tips, b.ID)
		}
	}
	return tips
}

// addPack gives the room's repository what some objects lead to, less what some commits that it has do.
func addPack(ctx context.Context, s *syncer.Pass, u *gitUpdate, r store.Repo, objects []string, known ...string) error {
	if len(objects) == 0 {
		return nil
	}
	if s.Config.Running { // it has only what it has been given so far
		known = append((&git.Repository{Head: r.Head, Refs: r.Refs}).Tips(), known[0])
	}
	b, err := history.TakeObjects(ctx, s.Workspace, r, nil)
	if err != nil {
		return err
	}
	list, err := b.Walk(ctx, objects, git.CommitsOf(known...), "rev-list", "--objects", "--no-object-names", "--missing=allow-any")
	if err != nil || list == "" {
		return err
	}
	if _, err := s.Staging(); err != nil {
		return err
	}
	name, err := store.RebaseRepo(b, r).Git(ctx, list+"\n", "pack-objects", "-q", s.Path(store.ScratchDir+"/pack"))
	if err != nil {
		return err
	}
	var edits []update.Edit
	for _, part := range []string{".pack", ".idx"} { // git finds a pack by its index, so that goes last
		file := s.Path(store.ScratchDir + "/pack-" + name + part)
		info, err := os.Stat(file)
		if err != nil {
			return err
		}
		edits = append(edits, update.Edit{
			Action: update.Write,
			Path:   u.dir + "/objects/pack/" + filepath.Base(file),
			Mode:   0o644, // gVisor could not map a read-only one
			Size:   info.Size(),
			Open:   func() (io.ReadCloser, error) { return os.Open(file) },
		})
	}
	u.edits = append(edits, u.edits...)
	return nil
}
