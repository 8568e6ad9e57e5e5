package pick

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/store"
)

// contextLines is how many unchanged lines a hunk has on each side.
const contextLines = 3

// A span is the lines from start up to end, counted from 0.
type span struct{ start, end int }

// An edit replaces some adjacent lines of the old text by some of the new.
type edit struct{ old, new span }

// A lineDiff is the edits that lead from one text to another, in order. Each line has its line end.
type lineDiff struct {
	old, new []string
	edits    []edit
}

// diffLines compares two contents, either of which may be absent. It returns nil unless both are text that is at hand.
func diffLines(ctx context.Context, w *store.Workspace, from, to content.Digest) (*lineDiff, error) {
	if err := w.Contents().Fetch(ctx, from, to); err != nil {
		return nil, err
	}
	old, oldIsText := readLines(w, from)
	next, nextIsText := readLines(w, to)
	d := &lineDiff{old: old, new: next}
	switch {
	case !oldIsText || !nextIsText:
		return nil, nil
	case slices.Equal(old, next):
		return d, nil
	case len(old) == 0 || len(next) == 0:
		d.edits = []edit{{span{0, len(old)}, span{0, len(next)}}}
		return d, nil
	}
	cmd := w.Project.Bare(w.Path(store.ContentsDir)).Git(ctx, "diff", "--no-index", "--text", "--unified=0", from.ID(), to.ID())
	patch, err := git.Output(cmd)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 { // 1 says that they differ
		return nil, fmt.Errorf("git did not compare two versions of a file: %w", err)
	}
	for line := range strings.Lines(patch) {
		if header, ok := strings.CutPrefix(line, "@@ -"); ok {
			before, after, _ := strings.Cut(header, " +")
			d.edits = append(d.edits, edit{parseSpan(before), parseSpan(after)})
		}
	}
	return d, nil
}

// parseSpan reads "LINE" or "LINE,COUNT" from the start of a part of git's hunk header.
func parseSpan(text string) span {
	line, count := 0, 1
	_, _ = fmt.Sscanf(text, "%d,%d", &line, &count) // git leaves out a count of 1
	if count == 0 {                                 // and names the line before an empty span
		return span{line, line}
	}
	return span{line - 1, line - 1 + count}
}

// readLines returns the lines of a stored content, if it is text. A zero byte alone does not make it binary, or that would
// keep a script from being shown.
func readLines(w *store.Workspace, c content.Digest) (lines []string, isText bool) {
	if c.Kind == content.Absent {
		return nil, true
	}
	data, err := w.State.ReadFile(store.ContentPath(c), content.MaxBaseSize)
	if err != nil || slices.Contains(data, 0) && !utf8.Valid(data) && !bytes.HasPrefix(data, []byte("#!")) {
		return nil, false
	}
	return slices.Collect(strings.Lines(string(data))), true
}

// hunks groups the edits whose context would touch.
func (d *lineDiff) hunks() (hunks [][]edit) {
	for i, e := range d.edits {
		if i == 0 || e.old.start-d.edits[i-1].old.end > 2*contextLines {
			hunks = append(hunks, nil)
		}
		hunks[len(hunks)-1] = append(hunks[len(hunks)-1], e)
	}
	return hunks
}

// format writes a hunk as in a unified diff, under the number of its first line in the old text.
func (d *lineDiff) format(hunk []edit) string {
	first, last := hunk[0], hunk[len(hunk)-1]
	before := min(contextLines, first.old.start)
	after := min(contextLines, len(d.old)-last.old.end)
	var text strings.Builder
	fmt.Fprintf(&text, "@@ from line %d @@\n", first.old.start-before+1)
	write := func(sign string, lines []string) {
		for _, line := range lines {
			text.WriteString(sign + line)
			if !strings.HasSuffix(line, "\n") {
				text.WriteString("\n\\ No newline at end of file\n")
			}
		}
	}
	at := first.old.start - before
	for _, e := range hunk {
		write(" ", d.old[at:e.old.start])
		write("-", d.old[e.old.start:e.old.end])
		write("+", d.new[e.new.start:e.new.end])
		at = e.old.end
	}
	write(" ", d.old[at:at+after])
	return text.String()
}

// apply returns the old text with some of the edits, which must be in order.
func (d *lineDiff) apply(edits []edit) string {
	var lines []string
	at := 0
	for _, e := range edits {
		lines = append(lines, d.old[at:e.old.start]...)
		lines = append(lines, d.new[e.new.start:e.new.end]...)
		at = e.old.end
	}
	return strings.Join(append(lines, d.old[at:]...), "")
}

// changedLines counts each line that is removed or added, by its sign and text.
func (d *lineDiff) changedLines() map[string]int {
	counts := map[string]int{}
	for _, e := range d.edits {
		for _, line := range d.old[e.old.start:e.old.end] {
			counts["-"+line]++
		}
		for _, line := range d.new[e.new.start:e.new.end] {
			counts["+"+line]++
		}
	}
	return counts
}

// isOnTheWay reports whether the change from one content to part does nothing that the change to whole does not do too.
func isOnTheWay(ctx context.Context, w *store.Workspace, from, part, whole content.Digest) (bool, error) {
	if part == from || part == whole {
		return true, nil
	}
	if part.Kind == content.Link || part.Kind != from.Kind && part.Kind != whole.Kind {
		return false, nil
	}
	some, err := diffLines(ctx, w, from, part)
	if some == nil {
		return false, err
	}
	all, err := diffLines(ctx, w, from, whole)
	if all == nil {
		return false, err
	}
	available := all.changedLines()
	for line, count := range some.changedLines() {
		if count > available[line] {
			return false, nil
		}
	}
	return true, nil
}
