package objects

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// borrowLFS links the project's LFS objects as Borrow does git's. They can be huge, so it copies none.
func borrowLFS(ctx context.Context, w *store.Workspace, p git.Project) error {
	theirs, err := safefs.Open(filepath.Join(p.CommonDir, "lfs"))
	if err != nil {
		return nil // there are none
	}
	defer theirs.Close()
	l, err := scan.ListAll(ctx, theirs, "objects")
	if err != nil {
		return err
	}
	for name, it := range l.Items {
		ours := store.LFSDir + "/" + name
		if _, err := w.State.Stat(ours); !errors.Is(err, fs.ErrNotExist) || !it.Mode.IsRegular() {
			continue
		}
		if err := w.State.MkdirAll(relpath.Parent(ours)); err != nil {
			return err
		}
		if posix.Mac {
			_ = share(filepath.Join(p.CommonDir, "lfs", name), w.Path(ours))
		} else {
			_ = theirs.Link(name, w.State, ours)
		}
	}
	return nil
}

// LFSExtensions is the prefix of the settings that name programs for git lfs clean.
const LFSExtensions = "lfs.extension."
