//go:build !windows && !aswindows

package doctor

import (
	"context"
	"testing"
	"time"

	"github.com/agent-room/room/internal/hostpath"
)

func TestATrialThatHangsIsEnded(t *testing.T) {
	hostpath.NewWritable().Narrow() // as the command line does before any trial
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	wantSaid(t, failed(execute(ctx, "/", nil, "sleep", "1000").err()), No, "no answer in")
}
