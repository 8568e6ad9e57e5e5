package gate

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Before a request reaches a model, its cloud reads headers and parameters that no route or scanner sees. They can choose
// another operation, body or project than those that were judged.
var (
	cloudHeaders    = []string{"x-amz-", "x-goog-", "x-ms-"} // Bedrock's own start with x-amzn-
	modelParameters = []string{"alt", "api-version", "beta", "client_version", "maxResults", "nextToken", "type"}
)

// keepToModels drops the cloud's own headers, and refuses a parameter that no call of a model needs.
func keepToModels(out *http.Request) error {
	for name := range out.Header {
		if slices.ContainsFunc(cloudHeaders, func(prefix string) bool { return strings.HasPrefix(foldHeader(name), prefix) }) {
			delete(out.Header, name)
		}
	}
	for pair := range strings.FieldsFuncSeq(out.URL.RawQuery, func(r rune) bool { return r == '&' || r == ';' }) {
		if name, _, _ := strings.Cut(pair, "="); !slices.Contains(modelParameters, name) {
			return refusal{Reason: fmt.Sprintf("the parameter %.40q could have the cloud do more than call a model; leave it out", name)}
		}
	}
	return nil
}
