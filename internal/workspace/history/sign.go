package history

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/rebase"
	"github.com/agent-room/room/internal/workspace/store"
)

// RewriteAndSign carries out a plan, and signs the room's commits with the user's git. If it cannot sign them all, it says why.
func RewriteAndSign(ctx context.Context, w *store.Workspace, h *History, host *git.Repository, plan rebase.Plan) (result rebase.Result, unsigned string, err error) {
	objects := store.RebaseRepo(h.Bare, h.Repo)
	if !host.Signs() {
		result, err = objects.Rewrite(ctx, plan)
		return result, "", err
	}
	// A commit that has been shared must keep its name, if it can.
	var remotes []string
	for name, tip := range h.RoomRefs {
		if hostpath.Within(name, "refs/remotes") {
			remotes = append(remotes, tip)
		}
	}
	private, err := h.Bare.Walk(ctx, []string{plan.Tip}, git.CommitsOf(append(remotes, plan.Since...)...), "rev-list")
	if err != nil {
		return result, "", err
	}
	signing := plan
	signing.Sign = func(ctx context.Context, c rebase.Commit) (string, error) {
		switch {
		case c.ID != "" && h.Bare.Reaches(ctx, c.ID, host.Tips()...):
			return c.ID, nil
		case c.ID != "" && !strings.Contains(private, c.ID):
			unsigned = "some are on a remote already, and signing would change them"
			return c.ID, nil
		}
		return h.sign(ctx, c)
	}
	if err = cmp.Or(RefuseRoomsSettings(w, h.Project, host.Settings, "gpg.", "user.signingkey"), refuseRoomsSigner(w, h.Project, host.Settings)); err == nil {
		result, err = objects.Rewrite(ctx, signing)
	}
	if err == nil || ctx.Err() != nil {
		return result, unsigned, err
	}
	unsigned = fmt.Sprintf("%.300s", err)
	result, err = objects.Rewrite(ctx, plan)
	return result, unsigned, err
}

// refuseRoomsSigner stops git from signing with a program, or a script of one's, that the room can write.
func refuseRoomsSigner(w *store.Workspace, p git.Project, settings []git.Setting) error {
	for _, s := range settings {
		if !strings.HasPrefix(s.Key, "gpg.") || !strings.HasSuffix(s.Key, "program") && !strings.HasSuffix(s.Key, "command") {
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

// sign stores a commit with the user's signature, and the user as its committer.
func (h *History) sign(ctx context.Context, c rebase.Commit) (string, error) {
	args := []string{"-c", "i18n.commitEncoding=UTF-8", "commit-tree", "-S", c.Tree}
	if c.Encoding != "" {
		args[1] = "i18n.commitEncoding=" + c.Encoding
	}
	for _, parent := range c.Parents {
		args = append(args, "-p", parent)
	}
	name, address, date := rebase.SplitIdent(c.Author)
	cmd := h.Command(ctx, args...)
	cmd.Stdin = strings.NewReader(c.Message)
	cmd.Env = append(cmd.Env, "GIT_OBJECT_DIRECTORY="+h.Bare.Dir+"/objects", "GIT_AUTHOR_NAME="+name, "GIT_AUTHOR_EMAIL="+address, "GIT_AUTHOR_DATE=@"+date)
	return git.Output(cmd)
}

// RefuseRoomsSettings comes before a git that would run what the settings with one of the prefixes name.
func RefuseRoomsSettings(w *store.Workspace, p git.Project, settings []git.Setting, prefixes ...string) error {
	writable := roomsFolders(w)
	for _, s := range settings {
		if s.Origin == "" || !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s.Key, prefix) }) {
			continue
		}
		if file := hostpath.Real(s.Origin); !hostpath.Within(file, p.GitDir) && !hostpath.Within(file, p.CommonDir) && writable.Changeable(file) {
			return fmt.Errorf("git would run what %.100q says, which is set in %q, where the room can write; check it, and move it to .git/config or ~/.gitconfig", s.Key, file)
		}
	}
	return nil
}

// roomsFolders returns the host's folders that the room writes to directly. Unless the room edits the project in place,
// what it writes there has been reviewed.
func roomsFolders(w *store.Workspace) hostpath.Writable {
	folders := hostpath.Inherited().With(w.Project.Writable.Folders()...).Folders()
	return hostpath.NewWritable(slices.DeleteFunc(folders, func(dir string) bool { return dir == w.Project.Root && !w.Traits.InPlace })...)
}
