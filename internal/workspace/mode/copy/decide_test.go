package copy

import "testing"

type row[Facts any, Action comparable] struct {
	name  string
	facts Facts
	want  Action
}

func check[Facts any, Action comparable](t *testing.T, decide func(Facts) Action, rows []row[Facts, Action]) {
	t.Helper()
	for _, r := range rows {
		if got := decide(r.facts); got != r.want {
			t.Errorf("%s: got action %v, want %v", r.name, got, r.want)
		}
	}
}

func TestWhatHappensToTheTree(t *testing.T) {
	check(t, decideTree, []row[treeFacts, treeAction]{
		{"more than edits", treeFacts{}, syncEverything},
		{"only edits", treeFacts{onlyEdits: true}, copyEdits},
		{"the room stays", treeFacts{stays: true}, onlyHide},
		{"a room that stays gets no edits", treeFacts{stays: true, onlyEdits: true}, onlyHide},
		{"the tree always follows", treeFacts{stays: true, alwaysFollow: true}, syncEverything},
	})
}

func TestWhatHappensToAFileOfTheProjects(t *testing.T) {
	check(t, decideFile, []row[fileFacts, fileAction]{
		{"only touched", fileFacts{}, refreshStat},
		{"the room edited it", fileFacts{roomEdited: true}, refreshStat},
		{"the project edited it", fileFacts{projectEdited: true}, copyProjects},
		{"both made the same edit", fileFacts{projectEdited: true, roomEdited: true, roomAgrees: true}, adoptAsBase},
		{"both edited it", fileFacts{projectEdited: true, roomEdited: true}, keepRooms},
		{"newly ignored", fileFacts{ignoreChanged: true, roomAgrees: true}, adoptAsBase},
		{"newly ignored, and the room edited it", fileFacts{ignoreChanged: true, roomEdited: true}, updateIgnored},
		{"newly ignored, and the project edited it", fileFacts{ignoreChanged: true, projectEdited: true}, copyProjects},
		{"newly ignored, and both edited it", fileFacts{ignoreChanged: true, projectEdited: true, roomEdited: true}, keepRooms},
	})
}

func TestWhatHappensToAFileThatTheProjectDeleted(t *testing.T) {
	check(t, decideDeletion, []row[deletionFacts, deletionAction]{
		{"untouched", deletionFacts{untouched: true, roomHasFile: true}, deleteFile},
		{"it ignores the room's output", deletionFacts{untouched: true, roomHasFile: true, coversLeftovers: true}, keepAsIgnored},
		{"the room edited it", deletionFacts{roomHasFile: true}, keepEdit},
		{"the room edited an ignored file", deletionFacts{roomHasFile: true, ignored: true}, forgetBase},
		{"both deleted it", deletionFacts{}, forgetBase},
	})
}

func TestWhatHappensToADependencyFolder(t *testing.T) {
	check(t, decideDepFolder, []row[depFacts, depAction]{
		{"only the project changed it", depFacts{}, takeProjects},
		{"removed", depFacts{removed: true}, takeProjects},
		{"removed, with the room's files", depFacts{removed: true, ownFiles: true, anyClash: true, clash: true}, keepRemoved},
		{"removed, with work", depFacts{removed: true, holdsWork: true}, keepRemoved},
		{"removed, with a work tree", depFacts{removed: true, holdsWorkTree: true}, keepRemoved},
		{"separate changes", depFacts{bothChanged: true, ownFiles: true, holdsWork: true}, mergeBoth},
		{"only a cache clashes", depFacts{anyClash: true, ownFiles: true}, takeProjects},
		{"a cache with work clashes", depFacts{anyClash: true, holdsWork: true}, waitForApply},
		{"a clash, with a work tree", depFacts{anyClash: true, clash: true, holdsWorkTree: true}, waitForWorkTree},
		{"two installs", depFacts{anyClash: true, clash: true, bothChanged: true, ownFiles: true}, setRoomsAside},
		{"the room only removed files", depFacts{anyClash: true, clash: true, bothChanged: true}, undoRemovals},
	})
}
