package history

import (
	"context"
	"fmt"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/rebase"
	"github.com/agent-room/room/internal/workspace/store"
)

// RewriteAndSign carries out a plan, and signs the room's commits with the user's git. If it cannot sign them all,
// unsigned says why.
func RewriteAndSign(
	ctx context.Context, w *store.Workspace, h *History, host *git.Repository, plan rebase.Plan,
) (result rebase.Result, unsigned string, err error) {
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
	if err = refuseRoomsSigner(w, h.Project, host.Settings); err == nil {
		result, err = objects.Rewrite(ctx, signing)
	}
	if err == nil || ctx.Err() != nil {
		return result, unsigned, err
	}
	unsigned = fmt.Sprintf("%.300s", err)
	result, err = objects.Rewrite(ctx, plan)
	return result, unsigned, err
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
	cmd.Env = append(cmd.Env, "GIT_OBJECT_DIRECTORY="+h.Bare.Dir+"/objects")
	cmd.Env = append(cmd.Env, "GIT_AUTHOR_NAME="+name, "GIT_AUTHOR_EMAIL="+address, "GIT_AUTHOR_DATE=@"+date)
	return git.Output(cmd)
}
