package policy

import (
	"net/http"
	"slices"
)

// graphQLMethod stands in a rule for a POST whose body is one GraphQL query.
const graphQLMethod = "GRAPHQL"

// MayBeGraphQL reports whether the gate has to read q's body, to see whether it is a GraphQL query: since a rule would then
// allow it or add a secret, or since the narrowest rule for it would be one for queries.
func (p Policy) MayBeGraphQL(q Request) bool {
	if q.Method != http.MethodPost {
		return false
	}
	query := q
	query.GraphQL = true
	forQueries := func(r Rule) bool { return r.only == graphQLQueries && r.allows(query) }
	if !q.Path.endsIn("graphql") && !slices.ContainsFunc(p.Allowed(), forQueries) {
		return false
	}
	asPost, asQuery := p.Request(q), p.Request(query)
	return asPost.Missing != "" || asPost.Action != asQuery.Action || !SameGrants(asPost, asQuery)
}

// SameGrants reports whether two verdicts add the same secrets.
func SameGrants(a, b Verdict) bool {
	return slices.EqualFunc(a.Grants, b.Grants, func(a, b Grant) bool { return a.Name == b.Name })
}
