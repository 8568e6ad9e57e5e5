package replay

// The functions in this file decide whether a room follows the project, replays its work or stays. They write nothing.

// workFacts describe one repository that has changed in the project, and the room's work in it.
type workFacts struct {
	committed      bool // the room has commits of its own
	edited         bool // the room has changed files
	inPlace        bool // the room works in the project itself
	requested      bool // the user has asked for this sync
	projectUnmoved bool // the project has the same commit checked out, so at most its index has changed

	// These cost a look at the disk or a call of git, and are asked only if the decision depends on them.
	projectBusy   func() bool // the project is in the middle of a merge, rebase or bisect
	continuesBase func() bool // the project's history goes on from the room's base
	departs       func() bool // the room's commits do not go on from the project's
}

// A course is what a sync sets out to do in one repository.
type course int

const (
	follow         course = iota // take the project's HEAD and index, with no work to carry along
	waitForProject               // stay until the project has finished what it is doing
	keepCommit                   // keep the room's HEAD, and bring only its index up to date
	tryReplay                    // put the room's work on the project's commit
)

func decideCourse(f workFacts) course {
	switch {
	case !f.committed && !f.edited:
		return follow
	case !f.committed && f.inPlace && !f.continuesBase(): // the edits have gone along with the project's files
		return follow
	case f.projectBusy():
		return waitForProject
	case !f.projectUnmoved:
		return tryReplay
	case f.requested && f.committed && f.departs():
		return tryReplay
	}
	return keepCommit
}

// replayFacts describe an attempt to replay a room's work.
type replayFacts struct {
	objection bool // the work cannot be moved, or should not be unasked
	conflict  bool // the objection is a commit that conflicts
	inPlace   bool // the room works in the project itself
	requested bool // the user has asked for this sync
}

// An outcome is what comes of an attempt to replay.
type outcome int

const (
	replayed        outcome = iota // the room's work is on the project's commit
	commitsSetAside                // the room follows, and its commits get a branch of their own
	stoppedInRebase                // the room is left in a rebase, at the conflict
	stayed                         // the room stays at its base
)

func decideOutcome(f replayFacts) outcome {
	switch {
	case !f.objection:
		return replayed
	case f.inPlace: // it has the project's files, so it cannot stay
		return commitsSetAside
	case f.conflict && f.requested:
		return stoppedInRebase
	}
	return stayed
}
