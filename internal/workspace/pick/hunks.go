package pick

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A Hunk is a part of a file's change that can be taken by itself.
type Hunk struct {
	Path     string
	What     string // such as "hunk", "new file" or "deletion"
	Patch    string // as in a unified diff; empty if there are no lines to show
	CanSplit bool
}

// An Answer says what becomes of a Hunk.
type Answer int

// The answers to a Hunk.
const (
	Leave     Answer = iota
	Take             // only this hunk
	LeaveFile        // this hunk and the file's later ones
	TakeFile         // likewise
	Split            // ask about each of its runs of changed lines
	Quit             // leave this hunk and all later ones, and apply those taken so far
)

// Hunks takes the hunks that the function chooses, uncommitted. After an error, nothing is applied.
type Hunks func(Hunk) (Answer, error)

// Pick asks about each hunk of the review's files.
func (ask Hunks) Pick(ctx context.Context, w *store.Workspace, r *review.Review, steps []*merge.Step) (apply.Picked, error) {
	if err := refuseInPlace(w); err != nil {
		return apply.Picked{}, err
	}
	changed := changedSteps(r, steps)
	versions := map[string]content.Digest{}
	shown := map[string]bool{}
	for _, name := range xmaps.SortedKeys(changed) {
		s := changed[name]
		if !s.Old.InGit {
			_ = w.Contents().AddBase(w.Host, name, s.From) // without its base, the file is offered whole
		}
		diff, err := diffLines(ctx, w, s.From, s.To)
		if err != nil {
			return apply.Picked{}, err
		}
		taken, quit, err := ask.choose(name, diff, offersOf(s, diff))
		if err != nil {
			return apply.Picked{}, err
		}
		if versions[name], err = versionWith(w, s, diff, taken); err != nil {
			return apply.Picked{}, err
		}
		shown[name] = diff != nil && !slices.ContainsFunc(taken, func(o offer) bool { return !o.shown })
		if quit {
			break
		}
	}
	return apply.Picked{Steps: narrow(r, steps, versions), Shown: shown}, nil
}

// An offer is one question about a file: its whole change, its mode, or some of its lines.
type offer struct {
	what        string
	edits       []edit
	whole, mode bool
	shown       bool // the user has been asked about it, and has not just taken it with the rest of its file
}

// offersOf divides a step's change. diff is nil for a file that is not text.
func offersOf(s *merge.Step, diff *lineDiff) (offers []offer) {
	whole := offer{whole: true}
	if diff != nil {
		whole.edits = diff.edits
	}
	switch {
	case s.To.Kind == content.Absent:
		whole.what = "deletion"
	case s.From.Kind == content.Absent:
		whole.what = "new " + kindName(s.To.Kind)
	case s.From.Kind == content.Link || s.To.Kind == content.Link || diff == nil:
		whole.what = "changed " + kindName(s.To.Kind)
	default:
		if s.From.Kind != s.To.Kind {
			offers = append(offers, offer{what: fmt.Sprintf("change of mode from %o to %o", s.From.Kind, s.To.Kind), mode: true})
		}
		for _, hunk := range diff.hunks() {
			offers = append(offers, offer{what: "hunk", edits: hunk})
		}
		return offers
	}
	if diff == nil {
		whole.what += " (binary or large, so not shown)"
	}
	return []offer{whole}
}

func kindName(k content.Kind) string {
	switch k {
	case content.Link:
		return "link"
	case content.Executable:
		return "executable file"
	default:
		return "file"
	}
}

// choose asks about one file's offers, and returns those that are taken.
func (ask Hunks) choose(name string, diff *lineDiff, offers []offer) (taken []offer, quit bool, err error) {
	for len(offers) > 0 {
		offers[0].shown = true
		o, later := offers[0], offers[1:]
		hunk := Hunk{Path: name, What: o.what, CanSplit: !o.whole && len(o.edits) > 1}
		if len(o.edits) > 0 {
			hunk.Patch = diff.format(o.edits)
		}
		answer, err := ask(hunk)
		switch {
		case err != nil || answer == Quit || answer == LeaveFile:
			return taken, answer == Quit, err
		case answer == TakeFile:
			return append(taken, offers...), false, nil
		case answer == Take:
			taken = append(taken, o)
		case answer == Split && hunk.CanSplit:
			for _, e := range slices.Backward(o.edits) {
				later = slices.Insert(later, 0, offer{what: o.what, edits: []edit{e}})
			}
		}
		offers = later
	}
	return taken, false, nil
}

// versionWith stores a step's base with the offers that are taken.
func versionWith(w *store.Workspace, s *merge.Step, diff *lineDiff, taken []offer) (version content.Digest, err error) {
	kind := s.From.Kind
	var edits []edit
	for _, o := range taken {
		if o.whole {
			return s.To, nil
		}
		if o.mode {
			kind = s.To.Kind
		}
		edits = append(edits, o.edits...)
	}
	version = s.From
	if len(edits) > 0 {
		text := diff.apply(edits)
		version, err = w.Contents().AddData(strings.NewReader(text), int64(len(text)))
	}
	version.Kind = kind
	return version, err
}
