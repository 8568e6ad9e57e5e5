package graphql

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

// bodies has a part of the error for each body, or "" for a query.
var bodies = map[string]string{
	`{"query": "{a}"}`: "",
	`{"query": "fragment f on T{b} query Q($n: Int){a(n: $n){...f}}", "variables": {"n": 1}, "operationName": "Q"}`: "",
	`{"query": "# mutation\r\n{mutation(s: \"mutation{a}\")}", "variables": null, "operationName": null}`:           "",

	`{"query": "mutation{a}"}`:                      "it is a mutation",
	`{"query": "# query\n\u006dutation{a}"}`:        "it is a mutation",
	`{"query": "subscription{a}"}`:                  "it is a subscription",
	`{"query": "query A{a} mutation B{b}"}`:         "2 operations",
	`{"query": "query A{a} query B{b}"}`:            "2 operations",
	`{"query": "fragment f on T{a}"}`:               "0 operations",
	`{}`:                                            "0 operations",
	`{"query": "query A{a}", "operationName": "B"}`: "operationName",
	`{"query": "{a"}`:                               "not valid",
	`{"query": "type T{a: Int}"}`:                   "not valid",
	`{"query": "{a(s: \"\"\"b\"\"\")}"}`:            "block string",
	`{"query": "{a(s: \"b\\\\\")}"}`:                "ends in a backslash",
	`{"query": "#\r{a}"}`:                           "control character",
	`{"query": "{a} #\u2028b"}`:                     "control character",
	`{"query": "{a} #\u0000"}`:                      "control character",

	`[{"query": "{a}"}]`:                                     "batch",
	`{"query": "mutation{a}", "query": "{a}"}`:               "query twice",
	`{"query": "{a}", "\u0071uery": "{a}"}`:                  "query twice",
	`{"query": "{a}", "Query": "mutation{a}"}`:               "more than",
	`{"query": "{a}", "extensions": {"persistedQuery": {}}}`: "persisted",
	`{"id": "1"}`:                      "persisted",
	`{"query": "{a}"}{"query": "{a}"}`: "not one JSON object",
	`{"query": "{a}"`:                  "not one JSON object",
	`{"query": "{a}",}`:                "not one JSON object",
	`{"query": ["{a}"]}`:               "not one JSON object",
	"\ufeff" + `{"query": "{a}"}`:      "not one JSON object",
	`{"query": "{a} #` + "\xff" + `"}`: "not one JSON object",
	`query={a}`:                        "not one JSON object",
	``:                                 "not one JSON object",
}

func TestOnlyOneQueryPasses(t *testing.T) {
	check := func(body, want string) {
		if err := CheckBody([]byte(body)); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.100s: got %v; want %q", body, err, want)
		}
	}
	for body, want := range bodies {
		check(body, want)
	}
	check(`{"query": "{a}"}`+strings.Repeat(" ", MaxBody), "over 256 KiB")
	check(`{"query": "`+strings.Repeat("{a", 50000)+`"}`, "nested over 128")
	check(`{"query": "{a(b: `+strings.Repeat("[", 50000)+`"}`, "nested over 128")
	check(`{"query": "{`+strings.Repeat("a{b} ", 2*maxDepth)+`}"}`, "")
	check(`{"query": "{`+strings.Repeat("a ", maxTokens)+`}"}`, "not valid")
}

func TestOnlyPlainJSONPasses(t *testing.T) {
	const plain = "application/json"
	for _, c := range []struct {
		target string
		header http.Header
		want   bool
	}{
		{"/", http.Header{"Content-Type": {plain}}, true},
		{"/", http.Header{"Content-Type": {"Application/JSON; charset=UTF-8"}}, true},
		{"/?query=x", http.Header{"Content-Type": {plain}}, false},
		{"/", http.Header{}, false},
		{"/", http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}, false},
		{"/", http.Header{"Content-Type": {plain, "application/graphql"}}, false},
		{"/", http.Header{"Content-Type": {plain + "; charset=utf-7"}}, false},
		{"/", http.Header{"Content-Type": {plain}, "Content-Encoding": {"gzip"}}, false},
		{"/", http.Header{"Content-Type": {plain}, http.CanonicalHeaderKey("CONTENT_TYPE"): {"text/plain"}}, false},
		{"/", http.Header{"Content-Type": {plain}, "Upgrade": {"websocket"}}, false},
	} {
		r := httptest.NewRequest(http.MethodPost, c.target, nil)
		r.Header = c.header
		if err := CheckHeader(r); (err == nil) != c.want {
			t.Errorf("%+v: got %v", c, err)
		}
		if r.Trailer = (http.Header{"Content-Type": nil}); CheckHeader(r) == nil {
			t.Errorf("%+v passes with a trailer", c)
		}
	}
}

// A body that passes is a query also to a decoder that ignores case and keeps the last of two members.
func FuzzBody(f *testing.F) {
	for body := range bodies {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if CheckBody(body) != nil {
			return
		}
		var lenient struct{ Query string }
		if err := json.Unmarshal(body, &lenient); err != nil {
			t.Fatalf("%q passed: %v", body, err)
		}
		document, err := parser.ParseQuery(&ast.Source{Input: lenient.Query})
		if err != nil || len(document.Operations) != 1 || document.Operations[0].Operation != ast.Query {
			t.Errorf("%q passed: %v", body, err)
		}
	})
}
