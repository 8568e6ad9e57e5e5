package bodyscan

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

func scanner(t testing.TB) *Scanner {
	s, err := Compile(Fields{
		Content: []string{"**.source.url"}, Servers: []string{"mcp_servers.url"}, Domains: []string{"zones"},
		Anywhere: []string{"plugins", "model=*:online"}, Data: []string{"**.schema"},
		Tools: []string{"**.tools"}, ToolType: "type", Harmless: []string{"", "function"},
		Fetchers: []Fetcher{{Type: "fetch_*", Domains: "filters.domains", Switch: "live"}, {Type: "mcp", Server: "url"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// The outcome of each body is its destinations, or a part of the error.
var bodies = map[string]string{
	`{}`: "",
	` {"a": [1, -2.5e3, true, null, "\"\\\u00e9"], "url": "x"} `:   "",
	`{"mcp_servers": [{"url": "a"}, {"url": "b"}, {"url": "a"}]}`:  "server a, server b",
	`{"mcp_servers": {"url": [["a"]]}}`:                            "server a",
	`{"MCP-Servers": [{"\u0055rl": "\u0061"}]}`:                    "server a",
	`{"mcp_ſervers": [{"url\u0000x": "a"}]}`:                       "server a",
	`{"a": {"mcp_servers": [{"url": "a"}]}}`:                       "",
	`{"a": [{"b": {"source": {"url": "a"}}}], "zones": "z"}`:       "content a, domain z",
	`{"source": {"url": "data:,a"}, "plugins": [], "zones": null}`: "",
	`{"schema": {"source": {"url": "a", "url": "b"}}}`:             "",
	`{"text": "\"source\": {\"url\": \"a\"}"}`:                     "",
	`{"plugins": [{}]}`:       "anywhere",
	`{"model": "a/b:ONLINE"}`: "anywhere",
	`{"model": "a/b"}`:        "",

	`{"tools": [{"name": "a"}, {"type": "function", "url": "a"}]}`:         "",
	`{"tools": [{"type": "new"}]}`:                                         "anywhere",
	`{"tools": ["new"]}`:                                                   "anywhere",
	`{"tools": [{"type": "function", "tools": [{"type": "mcp"}]}]}`:        "anywhere",
	`{"tools": [{"url": "a", "type": "mcp"}]}`:                             "server a",
	`{"tools": [{"type": "function", "url": "a"}, {"type": "mcp"}]}`:       "anywhere",
	`{"tools": [{"type": "fetch_1", "filters": {"domains": ["a", "b"]}}]}`: "domain a, domain b",
	`{"tools": [{"type": "fetch_1", "filters": {"domains": []}}]}`:         "pages",
	`{"tools": [{"type": "fetch_1", "live": false}]}`:                      "",
	`{"tools": [{"type": "fetch_1", "live": "false"}]}`:                    "pages",

	`{"tools": [{"type": "fetch_1", "Live": false}]}`:                   `"Live" for a tool's live`,
	`{"tools": [{"type": "fetch_1", "live": [false]}]}`:                 "wrong kind",
	`{"tools": [{"type": "fetch_1", "filters": [{"domains": ["a"]}]}]}`: "wrong kind",
	`{"tools": [{"type": {}}]}`:                                         "wrong kind",
	`{"tools": [{"type": "function", "type": "mcp"}]}`:                  "twice",
	`{"mcp_servers": [], "mcpServers": []}`:                             "twice",
	`{} {}`:                                                             "not one JSON object",
	`[{}]`:                                                              "not one JSON object",
	`{"a": 1,}`:                                                         "not one JSON object",
	`{'a': 1}`:                                                          "not one JSON object",
	`{"a": "\x"}`:                                                       "not one JSON object",
	"{}\x00":                                                            "not one JSON object",
	"\ufeff{}":                                                          "not one JSON object",
	"{\"a\": \"\xc3\"}":                                                 "not UTF-8",
	`{"a":` + strings.Repeat("[", 600):                                  "too deeply",
	`{"schema":` + strings.Repeat("[", 600):                             "too deeply",
	`{"zones": "` + strings.Repeat("a", maxText) + `"}`:                 "over 16 KiB",
}

func TestScanFindsEachDestinationOrRefuses(t *testing.T) {
	for body, want := range bodies {
		destinations, err := scanner(t).Scan([]byte(body))
		var got []string
		for _, d := range destinations {
			got = append(got, strings.TrimSpace([]string{"anywhere", "content", "server", "domain", "pages"}[d.Kind]+" "+d.Address))
		}
		if err == nil && strings.Join(got, ", ") != want || err != nil && (want == "" || !strings.Contains(err.Error(), want)) {
			t.Errorf("%.100s: got %q, %v; want %q", body, got, err, want)
		}
	}
}

func TestScanKeepsOnlySoManyDestinations(t *testing.T) {
	body := `{"zones": [0`
	for i := range maxDestinations {
		body += fmt.Sprint(",", i+1)
	}
	if _, err := scanner(t).Scan([]byte(body + "]}")); !errors.Is(err, errTooMany) {
		t.Errorf("got %v", err)
	}
}

func FuzzScanAgreesWithEncodingJSON(f *testing.F) {
	for body := range bodies {
		f.Add([]byte(body[:min(len(body), 200)]))
	}
	s := scanner(f)
	f.Fuzz(func(t *testing.T, body []byte) {
		var request struct {
			Servers []struct{ URL string } `json:"mcp_servers"`
		}
		_ = json.Unmarshal(body, &request) // it fills in what fits
		isObject := json.Valid(body) && utf8.Valid(body) && strings.HasPrefix(strings.TrimSpace(string(body)), "{")
		found, err := s.Scan(body)
		if err == nil && !isObject || errors.Is(err, errSyntax) && isObject {
			t.Fatalf("got %v", err)
		}
		addresses := map[string]bool{"": true}
		for _, d := range found {
			addresses[d.Address] = true
		}
		for _, server := range request.Servers {
			if err == nil && !addresses[server.URL] {
				t.Fatalf("%q is not in %v", server.URL, found)
			}
		}
	})
}
