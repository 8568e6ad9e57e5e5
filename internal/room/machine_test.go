package room

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/boundary"
)

func TestNoOtherFailureHidesThatAPodHasKeptWork(t *testing.T) {
	for _, first := range []error{nil, errGuestGone, errors.New("another failure")} {
		for kills := range 2 {
			err := new(Ended).finish(&boundary.Instance{
				Finish: func(context.Context) error { return boundary.ErrKept }, Stop: func() error { return boundary.ErrKept },
				Remarks: func() []string { return nil }, MemoryKills: func() int { return kills },
			}, first)
			if !errors.Is(err, boundary.ErrKept) || strings.Count(err.Error(), boundary.ErrKept.Error()) != 1 {
				t.Errorf("after %v and %d kills: %v", first, kills, err)
			}
		}
	}
}
