package gate

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"github.com/agent-room/room/internal/graphql"
)

// checkGraphQL says why a request is not one GraphQL query. It leaves the body to be read from its start.
func checkGraphQL(r *http.Request) error {
	if err := graphql.CheckHeader(r); err != nil {
		return err
	}
	start, err := io.ReadAll(io.LimitReader(r.Body, graphql.MaxBody+1))
	r.Body = withReader(r.Body, io.MultiReader(bytes.NewReader(start), r.Body))
	if err != nil {
		return errors.New("its body broke off") // err may quote the room
	}
	return graphql.CheckBody(start)
}
