package gate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/gitpush"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/text"
)

// maxHeldPack is how much of a pack is searched for commits before any of it is sent.
const maxHeldPack = 32 << 20

// push sends a push on if the grant allows every update in it. Otherwise the server sees none of it.
func (g *Gate) push(x *exchange) error {
	if x.r.Header.Get("Content-Encoding") != "" {
		return refusal{Reason: "a push must not be compressed as a whole; git does not do that"}
	}
	release, err := g.memory.hold(x)
	if err != nil {
		return err
	}
	defer release()
	request, err := gitpush.ReadRequest(x.r.Body)
	if err != nil {
		return refusal{Reason: "the push cannot be checked: " + err.Error()}
	}
	for _, u := range request.Updates {
		x.entry.Refs = append(x.entry.Refs, u.Ref)
	}
	start := bytes.NewBuffer(request.Encode())
	length := x.r.ContentLength - x.sent.Load() + int64(start.Len())
	reasons, moves := judgeRefs(x.Grants[0], request)
	if len(reasons) == 0 && len(moves) > 0 {
		reasons = g.judgeMoves(x, moves, gitpush.ReadHistory(io.TeeReader(io.LimitReader(x.r.Body, maxHeldPack), start), moves))
	}
	if len(reasons) > 0 {
		release()
		return x.reject(request, reasons)
	}
	x.r.URL = &url.URL{Path: x.r.URL.Path, RawPath: x.r.URL.RawPath}
	rest := io.Reader(x.r.Body)
	if len(request.Updates) == 0 {
		rest = http.NoBody
		x.r.ContentLength = int64(start.Len())
		x.r.TransferEncoding = nil
	} else if x.r.ContentLength > 0 {
		x.r.ContentLength = length
	}
	x.r.Body = withReader(x.r.Body, io.MultiReader(heldBody(start.Bytes(), release), rest))
	return g.forward(x)
}

// judgeRefs gives the reason against each update that its name and kind rule out, and those that must be fast-forwards.
func judgeRefs(grant policy.Grant, request *gitpush.Request) (reasons map[string]string, moves []gitpush.Update) {
	git := grant.Git
	reasons = map[string]string{}
	for _, u := range request.Updates {
		switch {
		case !git.Pushes():
			reasons[u.Ref] = fmt.Sprintf("the secret %s may only fetch; its git.push names no refs", grant.Name)
		case !git.MayPush(u.Ref):
			reasons[u.Ref] = fmt.Sprintf("the secret %s may push only to %s", grant.Name, text.List(slices.Concat(git.Push, git.Force)))
		case u.New.Zero():
			reasons[u.Ref] = "a room cannot delete a ref; the user can do that outside"
		case slices.ContainsFunc(request.Options, func(option string) bool { return !git.MayPass(option) }):
			reasons[u.Ref] = fmt.Sprintf("a push option is not in git.options of the secret %s; push without -o", grant.Name)
		case u.Old.Zero() || u.Old == u.New || git.MayForce(u.Ref):
		case strings.HasPrefix(u.Ref, "refs/tags/"):
			reasons[u.Ref] = fmt.Sprintf("moving a tag needs git.force in the secret %s; push a new tag", grant.Name)
		default:
			moves = append(moves, u)
		}
	}
	return reasons, moves
}

// judgeMoves works out which updates would drop history, since a push does not say that it is forced.
func (g *Gate) judgeMoves(x *exchange, moves []gitpush.Update, history *gitpush.History) map[string]string {
	for _, u := range moves {
		forward, edge, err := history.Trace(u)
		if err != nil {
			return map[string]string{u.Ref: err.Error()}
		}
		if !forward && len(edge) > 0 {
			forward, err = g.askServer(x, u.Old, edge)
		}
		if err != nil {
			return map[string]string{u.Ref: "the server did not say whether this is a fast-forward; fetch, and push again"}
		} else if !forward {
			return map[string]string{u.Ref: fmt.Sprintf("rewriting history needs git.force in the secret %s; merge instead, or push to a new branch", x.Grants[0].Name)}
		}
	}
	return nil
}

// askServer asks whether old is an ancestor of any commit of the edge.
func (g *Gate) askServer(x *exchange, old gitpush.ID, edge []gitpush.ID) (bool, error) {
	ctx, cancel := context.WithTimeout(x.ctx, 2*time.Minute)
	defer cancel()
	rule, err := policy.ParseRule(x.Rule)
	if err != nil {
		return false, err
	}
	address := strings.TrimSuffix(rule.URL(), "git-receive-pack") + "git-upload-pack"
	question, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(gitpush.Question(old, edge)))
	if err != nil {
		return false, err
	}
	question.Header.Set("Content-Type", "application/x-git-upload-pack-request")
	question.Header.Set("Accept", "application/x-git-upload-pack-result")
	question.Header.Set("User-Agent", "git/room")
	response, err := g.send(x, question)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return false, errors.New(http.StatusText(response.StatusCode))
	}
	return gitpush.ReadAnswer(response.Body)
}

// reject answers as a server whose hook has declined the push would.
func (x *exchange) reject(request *gitpush.Request, reasons map[string]string) error {
	first := request.Updates[slices.IndexFunc(request.Updates, func(u gitpush.Update) bool { return reasons[u.Ref] != "" })].Ref
	why := refusal{Reason: fmt.Sprintf("%.128s: %s", first, reasons[first])}
	report := request.Rejection(func(u gitpush.Update) string {
		return "room: " + cmp.Or(reasons[u.Ref], "another ref of this push was refused")
	})
	if report == nil {
		return why
	}
	x.fail(why)
	_, _ = io.Copy(io.Discard, x.r.Body) // git sends all of its pack before it reads
	x.reply("application/x-git-receive-pack-result", report)
	return nil
}
