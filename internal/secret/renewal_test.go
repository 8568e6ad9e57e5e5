package secret

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestACloudToolsOutputIsRead(t *testing.T) {
	const keys = `{"AccessKeyId": "id", "SecretAccessKey": "made-up", "Expiration": "2100-01-01T00:00:00+00:00"}`
	for _, c := range []struct {
		output  string
		signs   bool
		year    int
		problem string
	}{
		{output: keys, signs: true, year: 2100},
		{output: `{"Credentials": ` + keys + `}`, signs: true, year: 2100},
		{output: `{"accessToken": "made-up", "expires_on": 4102444800}`, year: 2100},
		{output: "made-up", year: 1},
		{output: "made-up", signs: true, problem: "no AccessKeyId"},
		{output: `{"token": "made-up"}`, problem: "no accessToken"},
		{output: "Updates are available.\nmade-up", problem: "line break"},
	} {
		got, end, err := parsePrinted(New(c.output), c.signs)
		if c.problem == "" && (err != nil || got.Value.Reveal() != "made-up" || end.UTC().Year() != c.year) || c.problem != "" && !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%+v: got %v, %v", c, end, err)
		}
	}
}

func TestACredentialIsRenewedBeforeItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs := 0
		c := Credential{Renewal: &Renewal{fetch: func(context.Context) (Credential, time.Time, error) {
			if runs++; runs == 3 {
				return Credential{}, time.Time{}, errors.New("logged out")
			}
			return Credential{Value: New(fmt.Sprint("token-", runs))}, time.Now().Add(time.Hour), nil
		}}}
		for _, step := range []struct {
			after time.Duration
			want  string
		}{{0, "token-1"}, {50 * time.Minute, "token-1"}, {9 * time.Minute, "token-2"}, {time.Hour, "logged out"}, {0, "logged out"}, {retryPause, "token-4"}} {
			time.Sleep(step.after)
			if now, err := c.Current(); now.Value.Reveal() != step.want && fmt.Sprint(err) != step.want {
				t.Errorf("%+v: got %q, %v", step, now.Value.Reveal(), err)
			}
		}
		if got := len(c.Values()); got != 3 {
			t.Errorf("the scrubber knows %d tokens of 3", got)
		}
	})
}

func TestRequestsCannotKeepACommandRunning(t *testing.T) {
	for name, failure := range map[string]error{"fails": errors.New("logged out"), "prints an old token": nil} {
		synctest.Test(t, func(t *testing.T) {
			runs, end := 0, time.Now().Add(time.Hour)
			r := &Renewal{fetch: func(context.Context) (_ Credential, _ time.Time, err error) {
				if runs++; runs > 1 {
					err = failure
				}
				return Credential{Value: New("token")}, end, err
			}}
			for range 2 * 3600 {
				if _, err := r.get(); err != nil && time.Now().Before(end) {
					t.Fatalf("a command that %s loses a token that is still good", name)
				}
				time.Sleep(time.Second)
			}
			if runs > 70 {
				t.Errorf("a command that %s ran %d times", name, runs)
			}
		})
	}
}
