package copy

// The functions in this file make the decisions of a copy's sync. They read and write nothing.

// treeFacts are what decideTree goes by.
type treeFacts struct {
	stays        bool // the room's work cannot be replayed on the project
	alwaysFollow bool // see Variant
	onlyEdits    bool // the project has at most added or edited files
}

// A treeAction is what a sync does to the tree as a whole.
type treeAction int

const (
	onlyHide       treeAction = iota // remove what is now hidden, and copy nothing
	copyEdits                        // copy the new and edited files
	syncEverything                   // also handle deletions, hidden files and dependency folders
)

func decideTree(f treeFacts) treeAction {
	switch {
	case f.stays && !f.alwaysFollow:
		return onlyHide
	case f.onlyEdits:
		return copyEdits
	}
	return syncEverything
}

// fileFacts compare a file that the project has with its base and with the room's.
type fileFacts struct {
	projectEdited bool // the project's content is not the base's
	ignoreChanged bool // git has begun or ceased to ignore it
	roomAgrees    bool // the room has the project's content
	roomEdited    bool // the room has changed it, or has put something in its way
}

// A fileAction is what a sync does about a file that the project has.
type fileAction int

const (
	refreshStat   fileAction = iota // note only how the project's file now looks
	adoptAsBase                     // make what both sides have the base
	updateIgnored                   // note only whether it is ignored
	keepRooms                       // leave the room's version, and report that both have changed it
	copyProjects                    // give the room the project's version
)

func decideFile(f fileFacts) fileAction {
	switch {
	case !f.projectEdited && !f.ignoreChanged:
		return refreshStat
	case f.roomAgrees:
		return adoptAsBase
	case !f.projectEdited:
		return updateIgnored
	case f.roomEdited:
		return keepRooms
	}
	return copyProjects
}

// deletionFacts describe the room's side of a file that the project has deleted.
type deletionFacts struct {
	untouched       bool // the room has the base
	roomHasFile     bool // the room has some file there
	ignored         bool // git ignored it, so the room's version is not work
	coversLeftovers bool // see the function coversLeftovers
}

// A deletionAction is what a sync does about a file that the project has deleted.
type deletionAction int

const (
	deleteFile    deletionAction = iota // delete the room's copy and its base
	keepAsIgnored                       // keep the room's copy, and show it in no diff
	keepEdit                            // keep the room's version and its base, and report that both have changed it
	forgetBase                          // leave the tree as it is, and drop the base
)

func decideDeletion(f deletionFacts) deletionAction {
	switch {
	case f.untouched && f.coversLeftovers:
		return keepAsIgnored
	case f.untouched:
		return deleteFile
	case f.roomHasFile && !f.ignored:
		return keepEdit
	}
	return forgetBase
}

// depFacts describe a dependency folder that the project has changed.
type depFacts struct {
	removed       bool // the project no longer has it
	ownFiles      bool // the room has files of its own there outside caches, or more than could be listed
	holdsWork     bool // it holds changes that a diff shows
	holdsWorkTree bool // it holds a git work tree of the room's
	anyClash      bool // the two sides' changes clash, if only in a cache
	clash         bool // they clash outside caches
	bothChanged   bool // both sides have changed it outside caches
}

// A depAction is what a sync does about a dependency folder that the project has changed.
type depAction int

const (
	takeProjects    depAction = iota // give the room the project's version, with nothing to report
	mergeBoth                        // lay the room's changes over the project's version
	undoRemovals                     // drop the room's changes, which are all removals
	setRoomsAside                    // move the room's version aside, and give it the project's
	keepRemoved                      // keep the room's version although the project has none
	waitForApply                     // keep the room's version until its changes are applied
	waitForWorkTree                  // keep the room's version until its work tree has gone
)

func decideDepFolder(f depFacts) depAction {
	switch {
	case f.removed && (f.ownFiles || f.holdsWork || f.holdsWorkTree):
		return keepRemoved
	case f.anyClash && f.holdsWork:
		return waitForApply
	case f.anyClash && f.holdsWorkTree:
		return waitForWorkTree
	case f.clash && f.ownFiles:
		return setRoomsAside
	case f.clash:
		return undoRemovals
	case f.bothChanged:
		return mergeBoth
	}
	return takeProjects
}
