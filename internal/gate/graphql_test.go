package gate

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/graphql"
)

const (
	graphQLEndpoint = "https://api.example.com/graphql"
	aQuery          = `{"query": "{viewer{login}}"}`
	aMutation       = `{"query": "mutation{star{id}}"}`
)

func describeBody(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%d bytes, key %v", len(body), r.Header.Get("Authorization") != "")
}

func TestOnlyQueriesPassARuleForGraphQL(t *testing.T) {
	bothVersions(t, func(t *testing.T, h2 bool) {
		r := newRig(t, describeBody, "GRAPHQL api.example.com/graphql")
		for _, c := range []struct{ url, body, encoding, want string }{
			{graphQLEndpoint, aMutation, "", "it is a mutation"},
			{graphQLEndpoint, "[" + aQuery + "]", "", "it is a batch"},
			{graphQLEndpoint, aQuery + strings.Repeat(" ", graphql.MaxBody), "", "over 256 KiB"},
			{graphQLEndpoint, aQuery, "gzip", "Content-Encoding"},
			{graphQLEndpoint + "?query=x", aQuery, "", "has parameters"},
			{graphQLEndpoint + "/x", aQuery, "", "no rule allows it"},
		} {
			headers := []string{"Content-Type", "application/json"}
			if c.encoding != "" {
				headers = append(headers, "Content-Encoding", c.encoding)
			}
			if got := r.post(h2, c.url, c.body, headers...); !strings.HasPrefix(got, "403") || !strings.Contains(got, c.want) {
				t.Errorf("want %q, got %q", c.want, got)
			}
		}
		if got := r.ask(h2, "GRAPHQL", graphQLEndpoint); !strings.HasPrefix(got, "403") || r.mock.Seen() != "" {
			t.Fatalf("got %q, and the mock saw\n%s", got, r.mock.Seen())
		}
		streamed := must(http.NewRequest(http.MethodPost, graphQLEndpoint, io.MultiReader(strings.NewReader(aQuery))))(t)
		if got := r.text(r.send(h2, streamed, "Content-Type", "application/json")); !strings.HasPrefix(got, fmt.Sprint("200 ", len(aQuery), " bytes")) {
			t.Errorf("got %q", got)
		}
	})
}

func TestASecretForQueriesStaysOffWhatAnotherRuleAllows(t *testing.T) {
	r := newRig(t, describeBody, "KEY@GRAPHQL api.example.com/graphql", "api.example.com")
	for body, keyed := range map[string]bool{aQuery: true, aMutation: false, aQuery + strings.Repeat(" ", 2*graphql.MaxBody): false} {
		want := fmt.Sprintf("200 %d bytes, key %v", len(body), keyed)
		if got := r.post(true, graphQLEndpoint, body, "Content-Type", "application/json"); !strings.HasPrefix(got, want) {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}
