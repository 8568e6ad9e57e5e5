package replay

import "testing"

func TestWhetherARoomFollowsReplaysOrStays(t *testing.T) {
	yes := func() bool { return true }
	no := func() bool { return false }
	// A costly fact that a row leaves nil must not be asked for.
	for _, row := range []struct {
		name  string
		facts workFacts
		want  course
	}{
		{"no work", workFacts{}, follow},
		{"no work, on request", workFacts{requested: true}, follow},
		{"edits", workFacts{edited: true, projectBusy: no}, tryReplay},
		{"commits", workFacts{committed: true, projectBusy: no}, tryReplay},
		{"the project is rebasing", workFacts{edited: true, projectBusy: yes}, waitForProject},
		{"the project is rebasing, on request", workFacts{committed: true, requested: true, projectBusy: yes}, waitForProject},
		{"only the index changed", workFacts{committed: true, projectUnmoved: true, projectBusy: no}, keepCommit},
		{"edits, on request", workFacts{edited: true, requested: true, projectUnmoved: true, projectBusy: no}, keepCommit},
		{"commits on top", workFacts{committed: true, requested: true, projectUnmoved: true, projectBusy: no, departs: no}, keepCommit},
		{"commits elsewhere", workFacts{committed: true, requested: true, projectUnmoved: true, projectBusy: no, departs: yes}, tryReplay},
		{"edits in place, another branch", workFacts{edited: true, inPlace: true, continuesBase: no}, follow},
		{"edits in place, new commits", workFacts{edited: true, inPlace: true, continuesBase: yes, projectBusy: no}, tryReplay},
		{"commits in place", workFacts{committed: true, inPlace: true, projectBusy: no}, tryReplay},
	} {
		t.Run(row.name, func(t *testing.T) {
			if got := decideCourse(row.facts); got != row.want {
				t.Errorf("got course %d, want %d", got, row.want)
			}
		})
	}
}

func TestWhatComesOfAReplay(t *testing.T) {
	for _, row := range []struct {
		name  string
		facts replayFacts
		want  outcome
	}{
		{"clean", replayFacts{}, replayed},
		{"clean, in place", replayFacts{inPlace: true}, replayed},
		{"an objection", replayFacts{objection: true}, stayed},
		{"commits that cannot be rebased, on request", replayFacts{objection: true, requested: true}, stayed},
		{"a conflict", replayFacts{objection: true, conflict: true}, stayed},
		{"a conflict, on request", replayFacts{objection: true, conflict: true, requested: true}, stoppedInRebase},
		{"an objection in place", replayFacts{objection: true, inPlace: true}, commitsSetAside},
		{"a conflict in place, on request", replayFacts{objection: true, conflict: true, inPlace: true, requested: true}, commitsSetAside},
	} {
		if got := decideOutcome(row.facts); got != row.want {
			t.Errorf("%s: got outcome %d, want %d", row.name, got, row.want)
		}
	}
}
