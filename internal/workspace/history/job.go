package history

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/store"
)

// NewJob prepares a script whose git reads a repository of the room's, with the settings of b and not the room's. Of the
// project's objects it has those in the folder seen. The script can read all of b's folder.
func NewJob(w *store.Workspace, r store.Repo, b git.Bare, seen, script string, args ...string) store.Job {
	job := store.Job{
		Args: append([]string{"sh", "-c", script}, args...),
		Env: []string{
			"GIT_DIR=" + b.Dir,
			"GIT_OBJECT_DIRECTORY=" + store.TreePath(w.Dir) + "/" + w.GitDirOf(r) + "/objects",
			"GIT_ALTERNATE_OBJECT_DIRECTORIES=" + git.QuotePath(seen),
			"GIT_CONFIG_NOSYSTEM=1",
		},
	}
	for _, dir := range []string{b.Dir, store.TreePath(w.Dir), seen} {
		job.Mounts = append(job.Mounts, boundary.Mount{Source: dir, Target: dir})
	}
	if !posix.Mac { // where the room's own file of alternates leads
		job.Mounts = append(job.Mounts, boundary.Mount{Source: seen, Target: objects.MountTarget(w, store.ObjectsDir)})
	}
	return job
}

// EmptyBare gives a repository with no objects, for NewJob.
func EmptyBare(w *store.Workspace, r store.Repo) (git.Bare, error) {
	b, err := w.Project.MakeBare(w.Path(store.HistoryDir+"/empty"), r.IDSize(), "")
	if err != nil || r.CommonDir == "" {
		return b, err
	}
	gitDir, err := w.State.Sub(store.HistoryDir + "/empty")
	if err != nil {
		return b, err
	}
	defer gitDir.Close()
	if err := gitDir.RemoveAll("shallow"); err != nil {
		return b, err
	}
	return b, git.CopyFiles(r.CommonDir, gitDir, "shallow")
}

// listWork is the script that lists what the .git in $0 leads to, less the history of the commits on its input that have
// a caret. It starts from each name in the refs, the logs and the state of a rebase or merge, and from each index. If git
// meets a damaged object, it tries each name alone. A split index needs its other half in git's own folder.
const listWork = `
	work=$(mktemp -d) && cp -R "$GIT_DIR" "$work/git" && export GIT_DIR="$work/git" && cat >"$work/given" || exit
	list() {
		git -c core.commitGraph=false rev-list --objects --no-object-names --missing=allow-any --ignore-missing "$@"
		case $? in 0) ;; 128) return 1 ;; *) echo git was cut off >&2; exit 1 ;; esac
	}
	grep -rhoIE -D skip --exclude-dir=objects --exclude-dir=lfs --exclude-dir=modules "[0-9a-f]{$1}" "$0" |
		cat - "$work/given" | grep . | sort -u >"$work/all"
	list --stdin <"$work/all" || for name in $(grep -v '\^' "$work/all"); do
		{ echo "$name"; grep '\^' "$work/all"; } >"$work/one"
		list --stdin <"$work/one"
	done
	for dir in "$0" "$0"/worktrees/*; do
		[ -f "$dir/index" ] || continue
		for half in "$dir"/sharedindex.*; do [ ! -f "$half" ] || cp "$half" "$GIT_DIR"; done
		export GIT_INDEX_FILE="$dir/index"
		list --indexed-objects
	done
	rm -rf "$work"
`

// maxListing bounds what listWork may say: the names of millions of objects.
const maxListing = 512 << 20

// ListWork lists the objects that anything in a repository of the room's leads to, less the history of the known commits. The
// names come from the room, and are not checked. See listWork.
func ListWork(ctx context.Context, w *store.Workspace, r store.Repo, seen string, known []string) ([]string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, packTime, errors.New("the room's git took more than ten minutes to list them"))
	defer cancel()
	b, err := EmptyBare(w, r)
	if err != nil {
		return nil, err
	}
	_, refs, _ := RoomRefs(ctx, w, r) // if they are damaged, the script finds most
	var listing bytes.Buffer
	job := NewJob(w, r, b, seen, listWork, store.TreePath(w.Dir)+"/"+w.GitDirOf(r), fmt.Sprint(2*r.IDSize()))
	job.Stdin = git.Revisions(git.CommitsOf(slices.Collect(maps.Values(refs))...), git.CommitsOf(known...))
	job.Stdout = &LimitedWriter{&listing, maxListing}
	err = w.Config.Inside(ctx, job)
	return strings.Fields(listing.String()), err
}

// A LimitedWriter fails once it has been given too much.
type LimitedWriter struct {
	Buffer *bytes.Buffer
	Limit  int
}

// Write adds p to the buffer, or nothing if that would take it past the limit.
func (l *LimitedWriter) Write(p []byte) (int, error) {
	if l.Buffer.Len()+len(p) > l.Limit {
		return 0, fs.ErrInvalid
	}
	return l.Buffer.Write(p)
}
