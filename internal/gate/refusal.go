package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/text"
)

// A refusal is the gate's own no, as opposed to a failure upstream. Its reason quotes no header, and of a body only names.
// It has to stay comparable, since net/http compares the errors of a body.
type refusal struct {
	Rule, Reason, Missing string
	Onward                policy.Host // to which the service was to connect
}

func refusalOf(v policy.Verdict) refusal {
	return refusal{Rule: v.Rule, Reason: v.Reason, Missing: v.Missing}
}

func (r refusal) Error() string { return r.Reason }

// fail notes why a flow went nowhere.
func (f *flow) fail(err error) {
	if r, refused := errors.AsType[refusal](err); refused {
		f.entry.Verdict, f.entry.Rule, f.entry.Reason, f.entry.Suggest = Denied, r.Rule, r.Reason, r.Missing
		f.noteOnward(r.Onward)
		return
	}
	f.entry.Reason = "failed: " + unquoted(err)
}

// unquoted gives an error up to where it quotes what a service sent.
func unquoted(err error) string {
	own, _, _ := strings.Cut(err.Error(), ` "`)
	return own
}

// overLimit logs that a limit has turned something away unread, once a second at most.
func (g *Gate) overLimit(limit int, what string) {
	if now := time.Now().Unix(); g.lastOverLimit.Swap(now) != now {
		g.refuse(policy.Target{}, tooMany(limit, what))
	}
}

func tooMany(limit int, what string) refusal {
	return refusal{Reason: fmt.Sprintf("the room has %d %s open, which is the limit; end some", limit, what)}
}

// refuse logs a refusal that the room gets no answer to.
func (g *Gate) refuse(to policy.Target, err error) {
	f := g.begin(g.ctx, nil)
	f.entry.aim(to)
	f.fail(err)
	g.end(f)
}

// answer tells the room why its request went nowhere.
func (g *Gate) answer(w http.ResponseWriter, request *http.Request, f *flow, err error) {
	if errors.As(context.Cause(f.ctx), new(cutOff)) {
		panic(http.ErrAbortHandler)
	}
	f.fail(err)
	where := "this request"
	if to := f.entry.Target(); to.Host != "" {
		where = string(to.Scheme) + "://" + to.Authority()
	}
	r, refused := errors.AsType[refusal](err)
	if !refused {
		f.entry.Status = http.StatusBadGateway
		http.Error(w, text.Line(fmt.Sprintf("room: %s is allowed, but the gate got no answer from it: %s", where, g.needles().maskString(err.Error()))), f.entry.Status)
		return
	}
	message := text.Line(fmt.Sprintf("room: refused %s: %s.", where, r.Reason))
	if r.Missing != "" {
		message += "\nTo allow it, the user can run this outside the room: " + g.AllowCommand(r.Missing)
	}
	f.entry.Status = http.StatusForbidden
	if !answerAsAWS(w, request, message) {
		http.Error(w, message, f.entry.Status)
	}
}

// drain reads for a while what is left of a request, since some clients read no answer until they have sent everything.
func drain(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor != 1 || r.ContentLength == 0 {
		return
	}
	w.Header().Set("Connection", "close")
	if r.Header.Get("Expect") == "" {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(2 * time.Second))
		_, _ = io.CopyN(io.Discard, r.Body, 64<<20)
	}
}
