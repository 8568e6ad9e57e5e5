//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

// serveGitHub is as much of GitHub's API as gh needs. Like the real one, it rejects a token that it does not know, which is
// any but made-up-github-token, and answers no GraphQL without one.
func serveGitHub(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch credential := r.Header.Get("Authorization"); {
	case credential != "" && !strings.HasSuffix(credential, " made-up-github-token"):
		http.Error(w, `{"message": "Bad credentials"}`, http.StatusUnauthorized)
	case strings.Contains(r.Header.Get("Accept"), "diff"):
		fmt.Fprintln(w, "diff --git a/mock b/mock")
	case r.URL.Path != "/graphql":
		fmt.Fprintln(w, `{"title": "mock title"}`)
	case credential == "":
		http.Error(w, `{"message": "API rate limit exceeded"}`, http.StatusForbidden)
	default:
		var request struct{ Query string }
		_ = json.NewDecoder(r.Body).Decode(&request)
		document, err := parser.ParseQuery(&ast.Source{Input: request.Query})
		if err != nil || len(document.Operations) == 0 {
			http.Error(w, `{"message": "Problems parsing JSON"}`, http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"data": resolve(document, document.Operations[0].SelectionSet, map[string]any{})})
	}
}

// githubScalars has the value of each field that is not null.
var githubScalars = map[string]any{
	"id": "ID", "number": 7, "title": "mock title", "name": "mock name", "tagName": "v7", "state": "SUCCESS", "totalCount": 1,
	"hasIssuesEnabled": true, "status": "COMPLETED", "conclusion": "SUCCESS", "createdAt": "2020-01-01T00:00:00Z",
}

// resolve fills in an object with whatever a query selects. Each list has one item.
func resolve(document *ast.QueryDocument, selections ast.SelectionSet, object map[string]any) map[string]any {
	for _, selection := range selections {
		switch s := selection.(type) {
		case *ast.FragmentSpread:
			resolve(document, document.Fragments.ForName(s.Name).SelectionSet, object)
		case *ast.InlineFragment:
			resolve(document, s.SelectionSet, object)
		case *ast.Field:
			switch {
			case s.SelectionSet == nil:
				object[s.Alias] = githubScalars[s.Name]
			case s.Name == "nodes" || s.Name == "fields" || s.Name == "enumValues":
				object[s.Alias] = []any{resolve(document, s.SelectionSet, map[string]any{})}
			case s.Name != "reactionGroups" && !strings.HasSuffix(s.Name, "ByState"):
				object[s.Alias] = resolve(document, s.SelectionSet, map[string]any{})
			}
		}
	}
	return object
}
