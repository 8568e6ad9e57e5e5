package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/workspace/rebase"
)

// signs reports whether the user's git signs its commits.
func (r *repository) signs() bool {
	return !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(r.get("commit.gpgsign")))
}

// rewriteSigned carries out a plan, and signs the room's commits with the user's git. If it cannot sign them all, it says why.
func (w *Workspace) rewriteSigned(ctx context.Context, h *history, host *repository, plan rebase.Plan) (result rebase.Result, unsigned string, err error) {
	objects := h.bare.objects(h.repo)
	if !host.signs() {
		result, err = objects.Rewrite(ctx, plan)
		return result, "", err
	}
	// A commit that has been shared must keep its name, if it can.
	var remotes []string
	for name, tip := range h.roomRefs {
		if hostpath.Within(name, "refs/remotes") {
			remotes = append(remotes, tip)
		}
	}
	private, err := h.bare.walk(ctx, []string{plan.Tip}, commitsOf(append(remotes, plan.Since...)...), "rev-list")
	if err != nil {
		return result, "", err
	}
	signing := plan
	signing.Sign = func(ctx context.Context, c rebase.Commit) (string, error) {
		switch {
		case c.ID != "" && h.bare.reaches(ctx, c.ID, host.tips()...):
			return c.ID, nil
		case c.ID != "" && !strings.Contains(private, c.ID):
			unsigned = "some are on a remote already, and signing would change them"
			return c.ID, nil
		}
		return h.sign(ctx, c)
	}
	if err = cmp.Or(w.refuseRoomsSettings(h.Project, host.settings, "gpg.", "user.signingkey"), w.refuseRoomsSigner(h.Project, host.settings)); err == nil {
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
func (w *Workspace) refuseRoomsSigner(p Project, settings []setting) error {
	for _, s := range settings {
		if !strings.HasPrefix(s.key, "gpg.") || !strings.HasSuffix(s.key, "program") && !strings.HasSuffix(s.key, "command") {
			continue
		}
		words := strings.FieldsFunc(s.value, func(c rune) bool { return strings.ContainsRune(" \t\n\"';&|<>()=`", c) })
		for _, word := range append(words, s.value) {
			file := filepath.Clean(settingPath(p.Root, word))
			if _, err := os.Lstat(file); err == nil && hostpath.Changeable(w.roomsFolders(), file) {
				return fmt.Errorf("%s runs %.100q, which the room can write; move that out of its reach", s.key, word)
			}
		}
	}
	return nil
}

// sign stores a commit with the user's signature, and the user as its committer.
func (h *history) sign(ctx context.Context, c rebase.Commit) (string, error) {
	args := []string{"-c", "i18n.commitEncoding=UTF-8", "commit-tree", "-S", c.Tree}
	if c.Encoding != "" {
		args[1] = "i18n.commitEncoding=" + c.Encoding
	}
	for _, parent := range c.Parents {
		args = append(args, "-p", parent)
	}
	name, address, date := rebase.SplitIdent(c.Author)
	cmd := h.gitCommand(ctx, args...)
	cmd.Stdin = strings.NewReader(c.Message)
	cmd.Env = append(cmd.Env, "GIT_OBJECT_DIRECTORY="+h.bare.dir+"/objects", "GIT_AUTHOR_NAME="+name, "GIT_AUTHOR_EMAIL="+address, "GIT_AUTHOR_DATE=@"+date)
	return gitOutput(cmd)
}
