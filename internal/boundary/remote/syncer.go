package remote

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/mirror"
)

const (
	shortestPause = 2 * time.Second
	longestPause  = 30 * time.Second
	pausePerWork  = 10 // A pause is this many times as long as the sync before it.

	// The guest chooses the words of a warning, so it must not be able to fill the terminal.
	mostWarnings = 5
)

// A Guest is the machine or pod that holds the copies, as its back end reaches it.
type Guest interface {
	// RequestSync has the guest send its changes, and waits for its report. If last is set, the guest first ends every
	// process in the room. An error means that the guest is lost. Calls never overlap.
	RequestSync(last bool) (Report, error)
	// SyncError explains a failed sync to a caller that was waiting for it.
	SyncError(mirror.Failure) error
	// SyncWarning explains a failed sync to the user, while the room goes on running.
	SyncWarning(mirror.Failure) string
}

// A Report is a guest's answer to a request for a sync.
type Report struct {
	Failure mirror.Failure // Failure is empty if all changes have come back. A later sync may still succeed.

	// The last sync's report also says how the room ended, as far as the back end can tell.
	DiskFull    bool
	MemoryKills int
	Stderr      string
}

// A Syncer decides when a Guest's changes are brought back: regularly, on request, and once more at the end.
type Syncer struct {
	guest Guest
	warn  func(string)

	turn     chan struct{} // turn is held for the length of a request, and guards finished.
	finished bool

	mu     sync.Mutex
	warned map[string]bool
}

// NewSyncer returns a Syncer that gives its warnings to warn, which may be nil.
func NewSyncer(guest Guest, warn func(string)) *Syncer {
	return &Syncer{guest: guest, warn: warn, turn: make(chan struct{}, 1), warned: map[string]bool{}}
}

// Run syncs regularly, and at once when wake is ready. It returns nil when ctx ends or Finish has been called, and an
// error when the guest is lost. A sync that only fails is warned of, and does not end the loop.
func (s *Syncer) Run(ctx context.Context, wake <-chan struct{}) error {
	pause := shortestPause
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-wake:
		case <-time.After(pause):
		}
		began := time.Now()
		_, err := s.request(false)
		if errors.Is(err, boundary.ErrFinished) {
			return nil
		}
		if err != nil {
			return err
		}
		pause = min(max(shortestPause, pausePerWork*time.Since(began)), longestPause)
	}
}

// Sync brings the changes back now. After Finish it returns boundary.ErrFinished.
func (s *Syncer) Sync(ctx context.Context) error {
	_, err := s.await(ctx, false)
	return err
}

// Finish ends the room's processes and syncs for the last time. An error means that work may be missing.
func (s *Syncer) Finish(ctx context.Context) (Report, error) { return s.await(ctx, true) }

// await makes a request and turns a failure into an error. If ctx ends first, the request goes on in the background.
func (s *Syncer) await(ctx context.Context, last bool) (Report, error) {
	type result struct {
		report Report
		err    error
	}
	done := make(chan result, 1)
	go func() {
		report, err := s.request(last)
		if err == nil && report.Failure != "" {
			err = s.guest.SyncError(report.Failure)
		}
		done <- result{report, err}
	}()
	select {
	case r := <-done:
		return r.report, r.err
	case <-ctx.Done():
		return Report{}, context.Cause(ctx)
	}
}

func (s *Syncer) request(last bool) (Report, error) {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if s.finished {
		return Report{}, boundary.ErrFinished
	}
	s.finished = last
	report, err := s.guest.RequestSync(last)
	if err == nil && !last && report.Failure != "" {
		s.Warn(s.guest.SyncWarning(report.Failure))
	}
	return report, err
}

// Warn tells the user that work is not coming back. It gives each warning once, and only a few in all.
func (s *Syncer) Warn(warning string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.warn == nil || s.warned[warning] || len(s.warned) >= mostWarnings {
		return
	}
	s.warned[warning] = true
	s.warn(warning)
}

// NotBack is the error of a sync that has left changes in the guest, which is called "machine" or "pod".
func NotBack(guest string, cause error) error {
	return fmt.Errorf("the %s's last changes have not come back: %w", guest, cause)
}
