package objects

import (
	"bytes"
	"strings"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
)

// MountTarget gives where a room is shown a folder that it borrows. Git LFS looks for its objects beside git's.
func MountTarget(w *store.Workspace, folder string) string {
	if posix.Mac { // Seatbelt has no mounts
		return w.Path(ShownDir + "/" + folder)
	}
	return "/run/room/" + folder
}

// AlternatesFile is the file in a .git that names the folders from which it borrows objects.
const AlternatesFile = "objects/info/alternates"

// alternates returns the text of a room's AlternatesFile.
func alternates(w *store.Workspace) []byte {
	line := MountTarget(w, store.ObjectsDir)
	if strings.Contains(line, "\n") {
		line = git.QuotePath(line)
	}
	return []byte(line + "\n")
}

// RedirectAlternates corrects the AlternatesFile of each of the room's repositories that has one with another text.
func RedirectAlternates(w *store.Workspace) {
	for _, r := range w.Repos() {
		name := w.GitDirOf(r) + "/" + AlternatesFile
		if now, err := w.Tree.ReadFile(name, relpath.MaxPath); err == nil && !bytes.Equal(now, alternates(w)) {
			_ = w.Tree.WriteFile(name, alternates(w)) // the room may have made its own .git read-only
		}
	}
}

// WriteAlternates points a .git at the borrowed objects, and says where their history ends.
func WriteAlternates(w *store.Workspace, r store.Repo, gitDir git.Writer) error {
	if err := gitDir.WriteFile(AlternatesFile, alternates(w)); err != nil {
		return err
	}
	return git.CopyFiles(r.CommonDir, gitDir, "shallow")
}
