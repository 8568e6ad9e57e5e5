// Package graphql tells a GraphQL request that only reads from any other.
//
// It accepts only the plainest form of a request, so that no server can find another operation in it than the parser did.
// It trusts a server to change nothing for a query.
package graphql

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/lexer"
	"github.com/vektah/gqlparser/v2/parser"
)

// MaxBody is the size of the largest body that CheckBody accepts.
const MaxBody = 256 << 10

const (
	maxTokens = 15000
	maxDepth  = 128 // of brackets, for each of which the parser takes more stack
)

var errNotJSON = errors.New("its body is not one JSON object")

// CheckHeader says why a server might not read a request's operation from its body, as plain JSON.
func CheckHeader(r *http.Request) error {
	kind, parameters, err := mime.ParseMediaType(strings.Join(r.Header.Values("Content-Type"), ","))
	if strings.EqualFold(parameters["charset"], "utf-8") {
		delete(parameters, "charset")
	}
	switch {
	case r.URL.RawQuery != "":
		return errors.New("its address has parameters")
	case err != nil || kind != "application/json" || len(parameters) > 0:
		return errors.New("its Content-Type is not application/json in UTF-8")
	case r.Header["Content-Encoding"] != nil:
		return errors.New("its body has a Content-Encoding")
	case r.Header["Content_type"] != nil || r.Header["Content_encoding"] != nil: // which some servers take for the real ones
		return errors.New("it has an underscore in Content-Type or Content-Encoding")
	case len(r.Trailer) > 0:
		return errors.New("it has trailers")
	case r.Header["Upgrade"] != nil:
		return errors.New("it asks for another protocol")
	}
	return nil
}

// CheckBody says why a body is not exactly one query. The error quotes nothing of the body.
func CheckBody(body []byte) error {
	if len(body) > MaxBody {
		return fmt.Errorf("its body is over %d KiB", MaxBody>>10)
	}
	r, err := decode(body)
	if err != nil {
		return err
	}
	// Parsers disagree on where these end a string or a comment.
	text := strings.ReplaceAll(r.query, "\r\n", "\n")
	if strings.Contains(text, `"""`) || strings.Contains(text, `\\"`) || strings.ContainsFunc(text, isAmbiguous) {
		return errors.New("it has a block string, a control character or a string that ends in a backslash, which belongs in a variable")
	}
	if tooDeep(r.query) {
		return fmt.Errorf("it is nested over %d deep", maxDepth)
	}
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: r.query}, maxTokens)
	switch {
	case err != nil:
		return fmt.Errorf("it is not valid GraphQL of at most %d tokens", maxTokens)
	case len(document.Operations) != 1:
		return fmt.Errorf("it has %d operations", len(document.Operations))
	case document.Operations[0].Operation != ast.Query:
		return fmt.Errorf("it is a %s", document.Operations[0].Operation)
	case r.operationName != "" && r.operationName != document.Operations[0].Name:
		return errors.New("its operationName is not that of its query")
	}
	return nil
}

// tooDeep reads a query up to its first fault, at which the parser stops too.
func tooDeep(query string) bool {
	tokens := lexer.New(&ast.Source{Input: query})
	for depth := 0; depth <= maxDepth; {
		switch token, err := tokens.ReadToken(); {
		case err != nil || token.Kind == lexer.EOF:
			return false
		case token.Kind == lexer.BraceL || token.Kind == lexer.BracketL:
			depth++
		case token.Kind == lexer.BraceR || token.Kind == lexer.BracketR:
			depth--
		}
	}
	return true
}

func isAmbiguous(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.In(r, unicode.Zl, unicode.Zp)
}

// A request has the members of a body that choose its operation.
type request struct{ query, operationName string }

// decode reads a body member by member, since json.Unmarshal would take a name twice, or in any case.
func decode(body []byte) (request, error) {
	var r request
	decoder := json.NewDecoder(bytes.NewReader(body))
	switch first, _ := decoder.Token(); {
	case first == json.Delim('['):
		return r, errors.New("it is a batch")
	case first != json.Delim('{') || !utf8.Valid(body):
		return r, errNotJSON
	}
	seen := map[json.Token]bool{}
	for decoder.More() {
		name, err := decoder.Token()
		switch {
		case err != nil:
		case seen[name]:
			return r, fmt.Errorf("it has %s twice", name)
		case name == "query":
			err = decoder.Decode(&r.query)
		case name == "operationName":
			err = decoder.Decode(&r.operationName)
		case name == "variables":
			err = decoder.Decode(new(json.RawMessage))
		default:
			return r, errors.New("it has more than query, variables and operationName, as a persisted query does")
		}
		if err != nil {
			return r, errNotJSON
		}
		seen[name] = true
	}
	last, _ := decoder.Token()
	if _, err := decoder.Token(); last != json.Delim('}') || !errors.Is(err, io.EOF) {
		return r, errNotJSON
	}
	return r, nil
}
