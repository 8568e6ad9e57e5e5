package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/session"
	"github.com/agent-room/room/internal/text"
)

// pickSession asks on the terminal which of the host's sessions an agent is to resume.
func (a *app) pickSession(ctx context.Context, sessions []session.Session) (session.Session, bool) {
	a.Stress("the host has these sessions in this folder, and the room gets only the one that you choose:")
	for i, s := range sessions {
		title := strings.Join(strings.Fields(s.Title), " ")
		fmt.Fprintf(os.Stderr, "%4d  %s  %s\n", i+1, s.Updated.Format("Jan _2 15:04"), text.Line(fmt.Sprintf("%.60s", title)))
	}
	for {
		answer := console.Ask(ctx, "its number, or Enter for the room's own sessions:")
		if answer == "" {
			return session.Session{}, false
		}
		if n, err := strconv.Atoi(answer); err == nil && n >= 1 && n <= len(sessions) {
			return sessions[n-1], true
		}
	}
}
