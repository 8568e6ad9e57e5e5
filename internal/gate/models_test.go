package gate

import (
	"strings"
	"testing"

	"github.com/agent-room/room/internal/policy"
)

func TestACloudsCredentialGoesOnlyWithACallOfAModel(t *testing.T) {
	for _, definition := range []string{"KEY@api.example.com", `secrets.s = {routes = ["api.example.com"], aws = {services = ["bedrock"]}}`} {
		for _, modelsOnly := range []bool{false, true} {
			r := newRig(t, nil, definition)
			r.change(func(p *policy.Policy) { p.Grants[0].ModelsOnly = modelsOnly })
			for _, query := range []string{"Action=Other", "alt=sse&%24userProject=other", "%41lt=sse"} {
				if got := r.post(true, "https://api.example.com/invoke?"+query, "{}"); strings.Contains(got, "more than call a model") != modelsOnly {
					t.Errorf("%s, %t: %s got %q", definition, modelsOnly, query, got)
				}
			}
			for _, header := range []string{"X-Amz-Target", "X-Amz-Content-Sha256", "X_goog_user_project", "X-Ms-Other"} {
				got := r.post(true, "https://api.example.com/invoke?alt=sse&api-version=1", "{}", header, "rooms-own", "X-Amzn-Bedrock-Service-Tier", "flex")
				if seen := r.mock.Seen(); !strings.HasPrefix(got, "200") || !strings.Contains(seen, "flex") || strings.Contains(seen, header+": rooms-own") == modelsOnly {
					t.Errorf("%s, %t: %s got %q, and the mock saw\n%s", definition, modelsOnly, header, got, seen)
				}
			}
		}
	}
}
