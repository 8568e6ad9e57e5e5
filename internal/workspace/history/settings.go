package history

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/store"
)

// RefuseRoomsSettings fails if a setting with one of the prefixes comes from a file that the room can write. Call it before a
// git that would run what those settings name.
func RefuseRoomsSettings(w *store.Workspace, p git.Project, settings []git.Setting, prefixes ...string) error {
	writable := roomsFolders(w)
	for _, s := range settings {
		if s.Origin == "" || !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s.Key, prefix) }) {
			continue
		}
		file := hostpath.Real(s.Origin)
		inGitDir := hostpath.Within(file, p.GitDir) || hostpath.Within(file, p.CommonDir)
		if !inGitDir && writable.Changeable(file) {
			const advice = "check it, and move it to .git/config or ~/.gitconfig"
			return fmt.Errorf("git would run what %.100q says, which is set in %q, where the room can write; %s", s.Key, file, advice)
		}
	}
	return nil
}

// refuseRoomsSigner stops git from signing by settings that the room can write, or with a program or script that it can write.
func refuseRoomsSigner(w *store.Workspace, p git.Project, settings []git.Setting) error {
	if err := RefuseRoomsSettings(w, p, settings, "gpg.", "user.signingkey"); err != nil {
		return err
	}
	for _, s := range settings {
		namesProgram := strings.HasSuffix(s.Key, "program") || strings.HasSuffix(s.Key, "command")
		if !strings.HasPrefix(s.Key, "gpg.") || !namesProgram {
			continue
		}
		words := strings.FieldsFunc(s.Value, func(c rune) bool { return strings.ContainsRune(" \t\n\"';&|<>()=`", c) })
		for _, word := range append(words, s.Value) {
			file := filepath.Clean(git.SettingPath(p.Root, word))
			if _, err := os.Lstat(file); err == nil && roomsFolders(w).Changeable(file) {
				return fmt.Errorf("%s runs %.100q, which the room can write; move that out of its reach", s.Key, word)
			}
		}
	}
	return nil
}

// roomsFolders returns the host's folders that the room writes to directly. Unless the room edits the project in place,
// what it writes there has been reviewed.
func roomsFolders(w *store.Workspace) hostpath.Writable {
	folders := w.Project.Writable.WithInherited().Folders()
	if !w.Traits.EditsProject {
		folders = slices.DeleteFunc(folders, func(dir string) bool { return dir == w.Project.Root })
	}
	return hostpath.NewWritable(folders...)
}
