package supervisor

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/boundary"
)

func TestNoOtherFailureHidesThatAPodHasKeptWork(t *testing.T) {
	s := &Supervisor{config: Config{Signals: func(chan<- os.Signal) func() { return func() {} }}}
	for _, first := range []error{nil, ErrGuestGone, errors.New("another failure")} {
		for kills := range 2 {
			err := s.Abandon(&boundary.Instance{
				Finish: func(context.Context) error { return boundary.ErrKept }, Stop: func() error { return boundary.ErrKept },
				Remarks: func() []string { return nil }, MemoryKills: func() int { return kills },
			}, first)
			if !errors.Is(err, boundary.ErrKept) || strings.Count(err.Error(), boundary.ErrKept.Error()) != 1 {
				t.Errorf("after %v and %d kills: %v", first, kills, err)
			}
		}
	}
}
