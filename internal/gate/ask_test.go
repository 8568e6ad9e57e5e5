package gate

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/policy"
)

func TestARequestWaitsForItsAnswer(t *testing.T) {
	allow := func(r rig) { r.Answer(r.Questions()[0].ID, true) }
	rule := []policy.Rule{must(policy.ParseRule("api.example.com"))(t)}
	for name, c := range map[string]struct {
		act        func(rig)
		want, next string // a request after it that is not answered
	}{
		"once":      {allow, "200 ok", "nobody answered"},
		"no":        {func(r rig) { r.Answer(r.Questions()[0].ID, false) }, "the user has said no", "the user has said no"},
		"a rule":    {func(r rig) { r.change(func(p *policy.Policy) { p.Allow = rule }) }, "200 ok", "200 ok"},
		"deny wins": {func(r rig) { r.change(func(p *policy.Policy) { p.Deny = rule }); allow(r) }, "denies it", "denies it"},
		"silence":   {func(rig) {}, "nobody answered in room watch within 1m", "nobody answered"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, get := timeRig(t, func(w http.ResponseWriter, _ *http.Request) {
				time.Sleep(time.Second) // the rules are checked again meanwhile
				fmt.Fprint(w, "ok")
			})
			r.Ask = true
			time.AfterFunc(askTimeout-time.Second, func() {
				if q := r.Questions(); len(q) != 1 || q[0].What != "GET https://api.example.com/" || q[0].Rule != "api.example.com" {
					t.Errorf("%s: the questions are %+v", name, q)
				}
				c.act(r)
			})
			if got, next := r.text(get()), r.text(get()); !strings.Contains(got, c.want) || !strings.Contains(next, c.next) || len(r.Questions()) > 0 {
				t.Errorf("%s: got %q, and then %q", name, got, next)
			}
		})
	}
}

func TestAQuestionShowsWhatARequestCarriesAndSkipsWhatIsDenied(t *testing.T) {
	r := newRig(t, nil, `deny = ["api.example.com/admin"]`)
	r.Ask = true
	if got := r.ask(true, "GET", "https://api.example.com/admin"); !strings.Contains(got, "denies it") {
		t.Errorf("got %q", got)
	}
	var asked Question
	go func() {
		lab.Eventually(t, "a question", func() bool { return len(r.Questions()) > 0 })
		asked = r.Questions()[0]
		r.Answer(asked.ID, false)
	}()
	r.post(true, "https://api.example.com/x?"+strings.Repeat("q", 300), "body")
	if next := newRig(t, nil); !strings.HasSuffix(asked.What, "qqq... (303 bytes), with a body of 4 bytes") || next.questions.last < asked.ID {
		t.Errorf("asked %+v, and the next run counts from %d", asked, next.questions.last)
	}
}

func TestOnlySoManyRequestsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, get := timeRig(t, nil)
		r.Ask = true
		for range maxAsking {
			go get()
		}
		if synctest.Wait(); !strings.Contains(r.text(get()), "too many requests are waiting") {
			t.Error("one more waited")
		}
		time.Sleep(2 * askTimeout)
	})
}
