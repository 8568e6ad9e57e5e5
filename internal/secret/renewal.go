package secret

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	assumedLife = 5 * time.Minute // of a credential that does not say when it ends
	renewEarly  = 2 * time.Minute // cloud tools hand out a cached one until five minutes before its end
)

// A Renewal holds a short-lived credential, and runs the command that printed it again shortly before it ends.
type Renewal struct {
	fetch func(context.Context) (Credential, time.Time, error)

	turn    sync.Mutex // guards the next five
	current Credential
	end     time.Time // of current; zero if it does not say
	failure error
	due     time.Time
	backoff backoff

	mu     sync.Mutex
	recent []Value
}

// Renewing runs a source's command for the first time. With signs, that prints the keys of AWS, and otherwise a token.
func (f Fetcher) Renewing(ctx context.Context, s Source, signs bool) (Credential, error) {
	r := &Renewal{fetch: func(ctx context.Context) (Credential, time.Time, error) {
		output, err := f.fromCommand(ctx, s)
		if err != nil {
			return Credential{}, time.Time{}, err
		}
		c, end, err := parsePrinted(output, signs)
		if err != nil {
			err = fmt.Errorf("the output of %s: %w", s, err)
		}
		return c, end, err
	}}
	r.renew(ctx)
	return Credential{Renewal: r}, r.failure
}

// parsePrinted reads a credential as the tools of AWS and Azure print it, or a token alone.
func parsePrinted(output Value, signs bool) (c Credential, end time.Time, err error) {
	printed := json.RawMessage(output.Reveal())
	switch {
	case signs:
		var fromSTS struct{ Credentials json.RawMessage }
		if json.Unmarshal(printed, &fromSTS) == nil && fromSTS.Credentials != nil {
			printed = fromSTS.Credentials
		}
		var ok bool
		if c, ok = ParseAWS(New(string(printed))); !ok {
			return c, end, errors.New("it has no AccessKeyId and SecretAccessKey; make it print JSON, as aws configure export-credentials does")
		}
	case strings.HasPrefix(output.Reveal(), "{"):
		if c.Value = New(field(printed, "accessToken")); c.Value.Reveal() == "" {
			return c, end, errors.New("it has no accessToken; make it print the token alone")
		}
	default:
		c.Value = output
	}
	end = parseTime(cmp.Or(field(printed, "Expiration"), field(printed, "expires_on"), field(payload(c.Value.Reveal()), "exp")))
	return c, end, cmp.Or(c.Value.CheckLine(), c.KeyID.CheckLine(), c.SessionToken.CheckLine())
}

// get gives a credential that is not about to end. However many requests a room sends, the command runs only when it is due.
func (r *Renewal) get() (Credential, error) {
	r.turn.Lock()
	defer r.turn.Unlock()
	if !time.Now().Before(r.due) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		r.renew(ctx)
	}
	return r.current, r.failure
}

func (r *Renewal) renew(ctx context.Context) {
	renewed, end, err := r.fetch(ctx)
	now := time.Now().Round(0)            // the wall clock runs on while the machine sleeps
	if err == nil || !now.Before(r.end) { // or else the old one serves until it ends
		r.current, r.end, r.failure = renewed, end, err
	}
	life := assumedLife
	if err != nil {
		life = 0
	} else if !end.IsZero() {
		life = end.Sub(now) - renewEarly
	}
	r.due = now.Add(max(life, r.backoff.next(life < retryPause)))

	const kept = 6
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, value := range r.current.Values() {
		r.recent = append(slices.DeleteFunc(r.recent, func(v Value) bool { return v.Reveal() == value.Reveal() }), value)
	}
	r.recent = r.recent[max(0, len(r.recent)-kept):]
}

// Recent lists the last few values, for the scrubber.
func (r *Renewal) Recent() []Value {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.recent)
}
