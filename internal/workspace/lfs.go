package workspace

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/safefs"
)

// lfsFilter is Git LFS's own recipe. A room gets this, and never the user's words, if the user has any.
const lfsFilter = `[filter "lfs"]
	clean = git-lfs clean -- %f
	smudge = git-lfs smudge -- %f
	process = git-lfs filter-process
	required = true
`

func usesLFS(settings []setting) bool {
	return slices.ContainsFunc(settings, func(s setting) bool { return strings.HasPrefix(s.key, "filter.lfs.") })
}

// borrowLFS links the project's LFS objects as borrowObjects does git's. They can be huge, so it copies none.
func (w *Workspace) borrowLFS(ctx context.Context, p Project) error {
	theirs, err := safefs.Open(filepath.Join(p.commonDir, "lfs"))
	if err != nil {
		return nil // there are none
	}
	defer theirs.Close()
	l, err := scanAll(ctx, theirs, "objects")
	if err != nil {
		return err
	}
	for name, it := range l.items {
		if _, err := w.state.Stat(lfsDir + "/" + name); errors.Is(err, fs.ErrNotExist) && it.Mode.IsRegular() {
			if err := w.state.MkdirAll(parent(lfsDir + "/" + name)); err != nil {
				return err
			}
			if posix.Mac {
				_ = share(filepath.Join(p.commonDir, "lfs", name), w.path(lfsDir+"/"+name))
			} else {
				_ = theirs.Link(name, w.state, lfsDir+"/"+name)
			}
		}
	}
	return nil
}

var lfsPointer = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\Aversion \S+\n(?:ext-.*\n)*oid sha256:((..)(..)[0-9a-f]{60})\n`)
})

// sendLFS gives the project the files that the room's commits point at. Git LFS stores each under its own hash of it.
func (w *Workspace) sendLFS(ctx context.Context, h *history) error {
	if _, err := w.tree.Stat(w.gitOf(h.repo) + "/lfs/objects"); err != nil {
		return nil //nolint:nilerr // the room has none of its own
	}
	var ids []string
	for _, c := range h.touched {
		if b := parseBlob(c.New); b.kind.isFile() {
			ids = append(ids, b.id)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	checkSettings := sync.OnceValue(func() error {
		settings, err := h.readSettings(ctx)
		return cmp.Or(w.refuseRoomsSettings(h.Project, settings, lfsExtensions, "alias.lfs"), err)
	})
	return h.bare.blobs(ctx, ids, func(_ string, _ int64, data io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(data, maxLFSPointer))
		oid := lfsPointer().FindStringSubmatch(string(text))
		if err != nil || oid == nil || !isObjectName(oid[1]) {
			return err
		}
		name := "lfs/objects/" + oid[2] + "/" + oid[3] + "/" + oid[1]
		if _, err := os.Stat(filepath.Join(h.commonDir, name)); err == nil {
			return nil
		}
		object, err := openChange(w.tree, w.gitOf(h.repo)+"/"+name)
		if err != nil {
			return nil // it is only a pointer in the room too
		}
		defer object.Close()
		if err := checkSettings(); err != nil {
			return err
		}
		cmd := h.gitCommand(ctx, "lfs", "clean")
		cmd.Stdin = io.LimitReader(object, object.Size)
		return runGit(cmd)
	})
}

const lfsExtensions = "lfs.extension." // the settings that name programs for git lfs clean

const lfsPointerFormat = "version https://git-lfs.github.com/spec/v1\noid sha256:%x\nsize %d\n"
