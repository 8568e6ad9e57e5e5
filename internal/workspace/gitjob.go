package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/workspace/reachable"
)

// gitJob prepares a script whose git reads a repository of the room's, with the settings of b and not the room's. Of the
// project's objects it has those in the folder seen. The script can read all of b's folder.
func (w *Workspace) gitJob(r repo, b bare, seen, script string, args ...string) Job {
	job := Job{
		Args: append([]string{"sh", "-c", script}, args...),
		Env: []string{
			"GIT_DIR=" + b.dir, "GIT_OBJECT_DIRECTORY=" + Tree(w.dir) + "/" + w.gitOf(r) + "/objects",
			"GIT_ALTERNATE_OBJECT_DIRECTORIES=" + quotePath(seen), "GIT_CONFIG_NOSYSTEM=1",
		},
	}
	for _, dir := range []string{b.dir, Tree(w.dir), seen} {
		job.Mounts = append(job.Mounts, Mount{Source: dir, Target: dir})
	}
	if !posix.Mac { // where the room's own file of alternates leads
		job.Mounts = append(job.Mounts, Mount{Source: seen, Target: w.shownAt(objectsDir)})
	}
	return job
}

// emptyBare gives a repository with no objects, for a gitJob.
func (w *Workspace) emptyBare(r repo) (bare, error) {
	b, err := makeBare(w.path(historyDir+"/empty"), r.hashSize(), "")
	if err != nil || r.commonDir == "" {
		return b, err
	}
	git, err := w.state.Sub(historyDir + "/empty")
	if err != nil {
		return b, err
	}
	defer git.Close()
	return b, errors.Join(git.RemoveAll("shallow"), copyGitFiles(r.commonDir, git, "shallow"))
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

// keepWork is for a room that goes from one folder of objects to a view with fewer. Git stores no object that it can
// borrow, so the room's commits, stashes and index may rest on any in that folder, and the view gets those on which they
// do. The room chooses them, but only among those that it has seen.
func (s *syncer) keepWork(ctx context.Context, seen, view string, tipsOf func(repo) []string) error {
	for _, r := range s.repos() {
		if !s.hasObjects(r) {
			continue
		}
		ids, err := s.listWork(ctx, r, seen, tipsOf(r))
		if err != nil {
			return fmt.Errorf("finding the objects on which the room's work rests: %w", err)
		}
		v := s.objectView(view)
		v.Source = seen
		if err := s.show(ctx, v, r, reachable.Selection{Objects: ids}); err != nil {
			return err
		}
	}
	return nil
}

func (w *Workspace) listWork(ctx context.Context, r repo, seen string, known []string) ([]string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, packTime, errors.New("the room's git took more than ten minutes to list them"))
	defer cancel()
	b, err := w.emptyBare(r)
	if err != nil {
		return nil, err
	}
	_, refs, _ := w.roomRefs(ctx, r) // if they are damaged, the script finds most
	isNoObject := func(name string) bool { return !isObjectName(name) }
	var listing bytes.Buffer
	job := w.gitJob(r, b, seen, listWork, Tree(w.dir)+"/"+w.gitOf(r), fmt.Sprint(2*r.hashSize()))
	job.Stdin = revisions(slices.DeleteFunc(slices.Collect(maps.Values(refs)), isNoObject), slices.DeleteFunc(known, isNoObject))
	job.Stdout = &limitedWriter{&listing, maxListing}
	err = w.config.Inside(ctx, job)
	return strings.Fields(listing.String()), err
}
