package rebase

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A Stage is one side's version of a path that did not merge.
type Stage struct {
	Path   string
	Entry  string // "MODE ID"
	Number string // as in an index: 1 for the base, 2 for the project, 3 for the room
}

// A merge is a tree. If it is not clean, its files have conflict markers.
type merge struct {
	tree   string
	clean  bool
	stages []Stage
}

// ErrOldGit is the failure of a git that cannot merge without a work tree.
var ErrOldGit = errors.New("rebasing a room's commits needs git 2.38 or later; upgrade git, or take them with room export --branch")

// mergeTrees makes in the project's tree the change that leads from base to the room's.
func (r Repository) mergeTrees(ctx context.Context, base, project, room, attributes string) (merge, error) {
	switch {
	case base == project || project == room:
		return merge{tree: room, clean: true}, nil
	case base == room:
		return merge{tree: project, clean: true}, nil
	}
	// Before 2.40 git takes no base, and finds it among the ancestors. The names of the refs label the markers.
	ancestor, err := r.StoreTree(base, "")
	for name, tree := range map[string]string{"project": project, "room": room} {
		ref := filepath.Join(r.Dir, "refs", name)
		defer os.Remove(ref)
		commit, storeErr := r.StoreTree(tree, "", ancestor)
		err = errors.Join(err, storeErr, os.WriteFile(ref, []byte(commit+"\n"), 0o600))
	}
	if err = errors.Join(err, os.WriteFile(filepath.Join(r.Dir, "merge-attributes"), []byte(attributes), 0o600)); err != nil {
		return merge{}, err
	}
	// Files are merged one by one too, and there a new file stays in its folder.
	out, err := r.Git(ctx, "", "-c", "merge.directoryRenames=false", "-c", "core.attributesFile=merge-attributes",
		"merge-tree", "--write-tree", "-z", "--no-messages", "project", "room")
	exit, exited := errors.AsType[*exec.ExitError](err)
	conflicted := exited && exit.ExitCode() == 1 && out != ""
	if err != nil && !conflicted {
		if usage, _ := r.Git(ctx, "", "merge-tree", "-h"); !strings.Contains(usage, "--write-tree") && ctx.Err() == nil {
			err = ErrOldGit
		}
		return merge{}, err
	}
	records := strings.Split(out, "\x00")
	m := merge{tree: records[0], clean: !conflicted}
	for _, record := range records[1:] {
		about, name, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(about); len(fields) == 3 {
			m.stages = append(m.stages, Stage{name, fields[0] + " " + fields[1], fields[2]})
		}
	}
	return m, nil
}
