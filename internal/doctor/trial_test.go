//go:build !windows && !aswindows

package doctor

import (
	"context"
	"testing"
	"time"
)

func TestATrialThatHangsIsEnded(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	wantSaid(t, failed(execute(ctx, "/", nil, "sleep", "1000").err()), No, "no answer in")
}
