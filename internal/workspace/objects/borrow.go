package objects

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/agent-room/room/internal/parallel"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/store"
)

// Borrow hard-links the project's objects into a folder of ours, or copies them across
// filesystems. Pointing at the project's own folder would be cheaper, but a gc there could then take
// the room's history and the manifest's bases away, and pinning them would write to the project.
func Borrow(ctx context.Context, w *store.Workspace, p git.Project) error {
	err := w.Unflushed().Mark(store.CopiesMark)
	if err != nil {
		return err
	}
	peers := sync.OnceValue(func() []string { return inPeers(w, store.ObjectsDir) })
	for range 3 { // a gc may move objects into a new pack while we look
		err = borrow(ctx, filepath.Join(p.CommonDir, "objects"), w.Path(store.ObjectsDir), peers, 0)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return errors.Join(err, borrowLFS(ctx, w, p))
}

// borrow gives the folder of objects to what the folder from and its alternates have. Across filesystems it links the peers'
// copies, where it can. Depth counts the alternates that have led here.
func borrow(ctx context.Context, from, to string, peers func() []string, depth int) error {
	const maxAlternates = 5 // git's own limit
	folders, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	var missing []string
	for _, folder := range folders {
		if name := folder.Name(); len(name) == 2 || name == "pack" {
			names, err := missingObjects(filepath.Join(from, name), filepath.Join(to, name))
			if err != nil {
				return err
			}
			for _, base := range names {
				missing = append(missing, filepath.Join(name, base))
			}
		}
	}
	if err := parallel.Each(ctx, missing, func(name string) error {
		original, ours := filepath.Join(from, name), filepath.Join(to, name)
		if share(original, ours) == nil {
			return nil
		}
		for _, peer := range peers() {
			if twin := filepath.Join(peer, name); sameSize(twin, original) && share(twin, ours) == nil {
				return nil
			}
		}
		return linkOrCopy(original, ours)
	}); err != nil {
		return err
	}
	alternates, _ := os.ReadFile(filepath.Join(from, "info/alternates"))
	for other := range strings.SplitSeq(string(alternates), "\n") {
		if other == "" || other[0] == '#' || depth == maxAlternates {
			continue
		}
		if !filepath.IsAbs(other) {
			other = filepath.Join(from, other)
		}
		if _, err := os.Stat(other); err != nil {
			continue // git only warns of this too
		}
		if err := borrow(ctx, other, to, peers, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func sameSize(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && first.Size() == second.Size()
}

// missingObjects lists the loose objects and pack files that the folder from has and the folder to lacks. It makes the latter.
func missingObjects(from, to string) ([]string, error) {
	theirs, err := os.ReadDir(from)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(to, 0o755); err != nil {
		return nil, err
	}
	ours, err := os.ReadDir(to)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, object := range theirs {
		name := object.Name()
		loose := strings.Trim(name, "0123456789abcdef") == ""
		packed := !strings.HasPrefix(name, ".") && slices.Contains([]string{".pack", ".idx", ".rev", ".promisor"}, filepath.Ext(name))
		_, have := slices.BinarySearchFunc(ours, name, func(e fs.DirEntry, name string) int { return strings.Compare(e.Name(), name) })
		if (loose || packed) && !have && object.Type().IsRegular() {
			names = append(names, name)
		}
	}
	return names, nil
}

// linkOrCopy shares a file if it can. Otherwise it copies it, and the copy takes its name only when it is complete.
func linkOrCopy(from, to string) error {
	if share(from, to) == nil {
		return nil
	}
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(to + ".partial")
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	if closeErr := out.Close(); err == nil {
		err = closeErr
	}
	if err != nil {
		os.Remove(out.Name())
		return err
	}
	return os.Rename(out.Name(), to)
}

// share is os.Link. On macOS it clones, since Seatbelt knows a file by one path, which for a hard link may be the other's.
func share(from, to string) error {
	if posix.Mac {
		return safefs.CloneFile(from, to)
	}
	return os.Link(from, to)
}
