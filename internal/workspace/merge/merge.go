// Package merge makes a change to a file that may have been edited since, by a three-way merge.
//
// [Files] merges three contents. [PlanSteps] and [PlanChanges] do so for a list of [Step] against the project,
// following renames on either side, and return a [Conflict] wherever the user's version would be lost. They only plan:
// package apply writes the result.
//
// The package also moves a room's base, which is the common ancestor in those merges: forwards when the room has taken
// in the project's commits ([RoomChanges]), and back when an apply is undone ([PlanRevertBase]).
package merge

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os/exec"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/store"
)

// Files merges into now the change that leads from one content to another, and stores the result. The merge is not
// clean if the two touch the same lines, or if one is not text. The caller must have stored now. The options go to git
// merge-file.
func Files(ctx context.Context, w *store.Workspace, from, to, now content.Digest, options ...string) (merged content.Digest, clean bool, err error) {
	switch {
	case now == from:
		return to, true, w.Contents().Fetch(ctx, to)
	case now == to || from == to:
		return now, true, nil
	case !CanMerge(from, to, now):
		return content.Digest{}, false, nil
	}
	if err := w.Contents().Fetch(ctx, from, to); err != nil {
		return content.Digest{}, false, err
	}
	switch {
	case now.Hash == from.Hash:
		merged = to
	case to.Hash == from.Hash || to.Hash == now.Hash:
		merged = now
	case !w.Contents().Has(from) || !w.Contents().Has(to):
		return content.Digest{}, false, nil
	default:
		if merged, clean, err = mergeText(ctx, w, from, to, now, options); err != nil || !clean {
			return content.Digest{}, false, err
		}
	}
	merged.Kind = now.Kind
	if to.Kind != from.Kind {
		merged.Kind = to.Kind
	}
	return merged, w.Contents().Has(merged), nil
}

// mergeText runs git merge-file on three stored contents, and stores a clean result. Without git, nothing is clean.
func mergeText(ctx context.Context, w *store.Workspace, from, to, now content.Digest, options []string) (merged content.Digest, clean bool, err error) {
	args := slices.Concat([]string{"merge-file", "--stdout", "--quiet"}, options, []string{now.ID(), from.ID(), to.ID()})
	cmd := w.Project.Bare(w.Path(store.ContentsDir)).Git(ctx, args...)
	var text bytes.Buffer
	cmd.Stdout = &text
	err = cmd.Run()
	if errors.As(err, new(*exec.ExitError)) || errors.Is(err, exec.ErrNotFound) {
		return content.Digest{}, false, context.Cause(ctx)
	}
	if err != nil {
		return content.Digest{}, false, err
	}
	source := content.Source{ReadCloser: io.NopCloser(&text), Info: safefs.Info{Size: int64(text.Len())}}
	merged, err = w.Contents().CopyInto(source, store.ContentsDir)
	return merged, err == nil, err
}

// mergeStep is Files for a step. A change of the room's keeps both sides' lines where the project's attributes say
// merge=union.
func mergeStep(ctx context.Context, w *store.Workspace, s *Step, now content.Digest) (merged content.Digest, clean bool, err error) {
	if merged, clean, err = Files(ctx, w, s.From, s.To, now); err != nil || clean || !s.isRoomChange {
		return merged, clean, err
	}
	for _, r := range slices.Backward(w.Repos()) { // submodules first
		if path, inside := strings.CutPrefix(s.Path, r.At); inside && r.GitDir != "" {
			drivers, err := history.Attributes(ctx, r, []string{path}, "merge")
			if err != nil || drivers[path] != "union" {
				return merged, false, err
			}
			return Files(ctx, w, s.From, s.To, now, "--union")
		}
	}
	return merged, false, nil
}

// CanMerge reports whether all the contents are regular files that are small enough to merge.
func CanMerge(contents ...content.Digest) bool {
	for _, c := range contents {
		if c.Kind != content.Plain && c.Kind != content.Executable || c.Size > content.MaxBaseSize {
			return false
		}
	}
	return true
}
