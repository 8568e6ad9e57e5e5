package workspace

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os/exec"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// merge makes in now the change that leads from one content to another, and stores the result. It is not
// clean where the two touch the same lines, or one is not text. The caller has stored now.
func (w *Workspace) merge(ctx context.Context, from, to, now content, options ...string) (merged content, clean bool, err error) {
	switch {
	case now == from:
		return to, true, w.fetch(ctx, to)
	case now == to || from == to:
		return now, true, nil
	case !mergeable(from, to, now):
		return content{}, false, nil
	}
	if err := w.fetch(ctx, from, to); err != nil {
		return content{}, false, err
	}
	switch {
	case now.Hash == from.Hash:
		merged = to
	case to.Hash == from.Hash || to.Hash == now.Hash:
		merged = now
	case !w.has(from) || !w.has(to):
		return content{}, false, nil
	default:
		var text bytes.Buffer
		cmd := bare{w.path(baseDir)}.git(ctx, slices.Concat([]string{"merge-file", "--stdout", "--quiet"}, options, []string{now.id(), from.id(), to.id()})...)
		cmd.Stdout = &text
		if err := cmd.Run(); errors.As(err, new(*exec.ExitError)) || errors.Is(err, exec.ErrNotFound) {
			return content{}, false, context.Cause(ctx)
		} else if err != nil {
			return content{}, false, err
		}
		if merged, err = w.put(source{io.NopCloser(&text), safefs.Info{Size: int64(text.Len())}}, baseDir); err != nil {
			return content{}, false, err
		}
	}
	if merged.Kind = now.Kind; to.Kind != from.Kind {
		merged.Kind = to.Kind
	}
	return merged, w.has(merged), nil
}

// mergeStep is merge for a step. The room's work keeps both sides' lines where the project's attributes say so.
func (w *Workspace) mergeStep(ctx context.Context, s *step, now content) (merged content, clean bool, err error) {
	if merged, clean, err = w.merge(ctx, s.from, s.to, now); err != nil || clean || !s.work {
		return merged, clean, err
	}
	for _, r := range slices.Backward(w.repos()) { // submodules first
		if path, inside := strings.CutPrefix(s.Path, r.at); inside && r.gitDir != "" {
			drivers, err := r.attributes(ctx, []string{path}, "merge")
			if err != nil || drivers[path] != "union" {
				return merged, false, err
			}
			return w.merge(ctx, s.from, s.to, now, "--union")
		}
	}
	return merged, false, nil
}

func mergeable(contents ...content) bool {
	for _, c := range contents {
		if c.Kind != plain && c.Kind != executable || c.Size > maxBase {
			return false
		}
	}
	return true
}
