package room

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/mode"
	"github.com/agent-room/room/internal/workspace/syncer"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// syncedRoom makes a room of an empty project. The test edits its tree as a run would.
func syncedRoom(t *testing.T) *Room {
	t.Helper()
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	place, err := Host{Env: os.Environ(), Dir: t.TempDir()}.Locate()
	check(t, err)
	r, err := place.Room(state.Main)
	check(t, err)
	check(t, os.MkdirAll(r.Folder, 0o700))
	check(t, r.Save(r.NewRecord(policy.Daily, mode.Copy)))
	check(t, r.withWorkspace(t.Context(), func(w *workspace.Workspace) error {
		_, err := w.Sync(t.Context(), syncer.Options{})
		return err
	}))
	return r
}

func TestApplyTakesOnlyWhatWasShownOrAccepted(t *testing.T) {
	answer := func(yes bool) apply.Options {
		return apply.Options{Confirm: func(apply.Risks) bool { return yes }}
	}
	for _, test := range []struct {
		name, file string
		review     *ReviewOptions
		editAgain  bool
		options    apply.Options
		want       bool
	}{
		{name: "shown", file: "notes", review: &ReviewOptions{}, want: true},
		{name: "never shown", file: "notes"},
		{name: "only the commits shown", file: "notes", review: &ReviewOptions{CommitsOnly: true}},
		{name: "changed since it was shown", file: "notes", review: &ReviewOptions{}, editAgain: true},
		{name: "no review needed", file: "notes", options: apply.Options{WithoutReview: true}, want: true},
		{name: "called out", file: ".envrc", review: &ReviewOptions{}},
		{name: "called out, and no review needed", file: ".envrc", options: apply.Options{WithoutReview: true}},
		{name: "called out and declined", file: ".envrc", options: answer(false)},
		{name: "called out and confirmed", file: ".envrc", options: answer(true), want: true},
		{name: "called out and accepted", file: ".envrc", options: apply.Options{AcceptRisks: true}, want: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := syncedRoom(t)
			inRoom := filepath.Join(r.Tree(), test.file)
			check(t, os.WriteFile(inRoom, []byte("first"), 0o644))
			if test.review != nil {
				_, diff, err := r.Review(t.Context(), *test.review)
				check(t, err)
				diff.Close()
			}
			if test.editAgain {
				check(t, os.WriteFile(inRoom, []byte("second"), 0o644))
			}
			applied, err := r.Apply(t.Context(), nil, test.options)
			check(t, err)
			_, absent := os.Stat(filepath.Join(r.Project.Root, test.file))
			if applied.Done != test.want || (absent == nil) != test.want {
				t.Errorf("done is %v, and looking for the file in the project gives %v", applied.Done, absent)
			}
		})
	}
}
