package toolchain

import (
	"context"
	"fmt"
	"strings"

	"github.com/agent-room/room/internal/policy"
)

func (q *question) askGitHub(context.Context) error {
	forge := ""
	if host := q.host.getenv("GH_HOST"); host != "" {
		forge = q.add("https://" + host)
	}
	if forge == "" {
		forge = q.add(q.ecosystem.Default)
	}
	q.answer.Forges = []string{forge}
	// gh does not start without a token. One in its file yields to any variable, and no other tool takes it for its own.
	hosts := fmt.Sprintf("%q:\n  oauth_token: %s\n", strings.TrimPrefix(forge, "https://"), policy.NoToken)
	q.answer.Settings = []Setting{wholeFile(".config/gh/hosts.yml", hosts)}
	q.answer.Env = map[string]string{"GH_TELEMETRY": "0", "GH_NO_UPDATE_NOTIFIER": "1"}
	return nil
}
