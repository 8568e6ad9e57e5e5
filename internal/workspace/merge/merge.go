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

// Files makes in now the change that leads from one content to another, and stores the result. It is not
// clean where the two touch the same lines, or one is not text. The caller has stored now.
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
		var text bytes.Buffer
		cmd := w.Project.Bare(w.Path(store.ContentsDir)).Git(ctx, slices.Concat([]string{"merge-file", "--stdout", "--quiet"}, options, []string{now.ID(), from.ID(), to.ID()})...)
		cmd.Stdout = &text
		if err := cmd.Run(); errors.As(err, new(*exec.ExitError)) || errors.Is(err, exec.ErrNotFound) {
			return content.Digest{}, false, context.Cause(ctx)
		} else if err != nil {
			return content.Digest{}, false, err
		}
		if merged, err = w.Contents().CopyInto(content.Source{ReadCloser: io.NopCloser(&text), Info: safefs.Info{Size: int64(text.Len())}}, store.ContentsDir); err != nil {
			return content.Digest{}, false, err
		}
	}
	if merged.Kind = now.Kind; to.Kind != from.Kind {
		merged.Kind = to.Kind
	}
	return merged, w.Contents().Has(merged), nil
}

// mergeStep is merge for a step. The room's work keeps both sides' lines where the project's attributes say so.
func mergeStep(ctx context.Context, w *store.Workspace, s *Step, now content.Digest) (merged content.Digest, clean bool, err error) {
	if merged, clean, err = Files(ctx, w, s.From, s.To, now); err != nil || clean || !s.work {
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

func CanMerge(contents ...content.Digest) bool {
	for _, c := range contents {
		if c.Kind != content.Plain && c.Kind != content.Executable || c.Size > content.MaxBaseSize {
			return false
		}
	}
	return true
}
