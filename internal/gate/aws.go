package gate

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/agent-room/room/internal/policy"
)

const (
	payloadHeader = "X-Amz-Content-Sha256"
	maxSignedBody = 16 << 20 // of a service other than S3, whose bodies must be hashed before they are sent
)

// The parameters of S3's operations on one object, and of listing. Others choose operations such as setting a bucket's
// policy, or deleting keys that the body names, on a path that a route would take for an upload.
var s3Parameters = strings.Fields(`x-id versionId partNumber uploadId uploads attributes location versions
	list-type prefix delimiter encoding-type max-keys marker start-after continuation-token fetch-owner
	key-marker version-id-marker upload-id-marker max-uploads max-parts part-number-marker`)

// sendSigned signs a request anew, for the service and region that the room signed it for.
func (g *Gate) sendSigned(x *exchange, grant policy.Grant, out *http.Request, next roundTripper) (*http.Response, error) {
	service, region := scope(x.r)
	if service == "" && len(grant.AWS.Services) == 1 {
		service, region = grant.AWS.Services[0], cmp.Or(grant.AWS.Region, "us-east-1")
	}
	switch {
	case !slices.Contains(grant.AWS.Services, service):
		return nil, refusal{Reason: fmt.Sprintf("the secret %s signs only for %s", grant.Name, strings.Join(grant.AWS.Services, ", "))}
	case !policy.ValidAWSName(region):
		return nil, refusal{Reason: "its signature names no valid region"}
	case grant.AWS.Region != "" && region != grant.AWS.Region:
		return nil, refusal{Reason: fmt.Sprintf("the secret %s signs only for the region %s", grant.Name, grant.AWS.Region)}
	}
	query, err := url.ParseQuery(out.URL.RawQuery)
	if err != nil {
		return nil, refusal{Reason: "its query cannot be signed; escape each ; and % in it"}
	}
	isS3 := policy.IsS3(service)
	if isS3 && !grant.AWS.AnyOperation {
		if what := beyondItsPath(out, query); what != "" {
			return nil, refusal{Reason: fmt.Sprintf("%s can reach beyond its route; to permit that, the user can set aws.any_operation = true for the secret %s", what, grant.Name)}
		}
	}
	payload := out.Header.Get(payloadHeader)
	switch {
	case strings.HasPrefix(payload, "STREAMING-AWS4"):
		return nil, refusal{Reason: "it signs each chunk of its body, which the gate cannot do again; turn payload signing off in the client"}
	case isS3: // it checks the body against this header itself
		payload = cmp.Or(payload, "UNSIGNED-PAYLOAD")
		out.Header.Set(payloadHeader, payload)
	case payload == "":
		release, err := g.memory.hold(x)
		if err != nil {
			return nil, err
		}
		defer release()
		if payload, err = hashBody(out, release); err != nil {
			return nil, err
		}
	}
	out.Header.Del("Te") // a hop may drop it
	c, err := g.Secrets[grant.Name].Current()
	if err != nil {
		return nil, refusal{Reason: err.Error()}
	}
	keys := aws.Credentials{AccessKeyID: c.KeyID.Reveal(), SecretAccessKey: c.Value.Reveal(), SessionToken: c.SessionToken.Reveal()}
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = isS3 })
	if err := signer.SignHTTP(out.Context(), keys, out, payload, service, region, time.Now()); err != nil {
		return nil, err
	}
	return next(out)
}

// scope reads KEY/DATE/REGION/SERVICE/aws4_request from a request's signature, or from its presigned address.
func scope(r *http.Request) (service, region string) {
	_, credential, ok := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	if !ok {
		credential = r.URL.Query().Get("X-Amz-Credential")
	}
	credential, _, _ = strings.Cut(credential, ",")
	if parts := strings.Split(credential, "/"); len(parts) == 5 {
		return parts[3], parts[2]
	}
	return "", ""
}

// beyondItsPath names the kind of an S3 request that does more than read, write or list what its path names, or gives "".
func beyondItsPath(r *http.Request, query url.Values) string {
	for name, values := range r.Header {
		switch name = foldHeader(name); {
		case name == "x-amz-copy-source", name == "x-amz-rename-source":
			return "a copy or move within S3"
		case strings.HasPrefix(name, "x-amz-grant-"),
			name == "x-amz-acl" && !slices.Contains([]string{"private", "bucket-owner-full-control"}, strings.Join(values, ",")):
			return "a change of who has access"
		case strings.HasPrefix(name, "x-amz-object-lock-"), name == "x-amz-bypass-governance-retention":
			return "a change of an object's lock"
		}
	}
	for name := range query {
		reads := r.Method == http.MethodGet || r.Method == http.MethodHead
		if known := slices.Contains(s3Parameters, name) || reads && (name == "tagging" || strings.HasPrefix(name, "response-")); !known {
			return "an S3 operation other than reading, writing and listing objects"
		}
	}
	if r.Method == http.MethodPost && !query.Has("uploads") && !query.Has("uploadId") {
		return "an upload by form" // which brings its own key and credentials
	}
	return ""
}

// hashBody reads all of a body, and calls sent when it has gone out again.
func hashBody(out *http.Request, sent func()) (string, error) {
	var body []byte
	if out.Body != nil {
		var err error
		if out.ContentLength <= maxSignedBody {
			body, err = io.ReadAll(io.LimitReader(out.Body, maxSignedBody+1))
		}
		if err != nil {
			return "", err
		} else if max(int64(len(body)), out.ContentLength) > maxSignedBody {
			return "", refusal{Reason: "its body is over 16 MiB, the most that the gate signs for a service other than S3"}
		}
	}
	out.Body, out.ContentLength, out.TransferEncoding = nil, int64(len(body)), nil
	if len(body) > 0 {
		out.Body = io.NopCloser(heldBody(body, sent))
	} else {
		sent()
	}
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:]), nil
}

// answerAsAWS gives a signed request its refusal in the form that its client shows to people.
func answerAsAWS(w http.ResponseWriter, r *http.Request, message string) bool {
	service, _ := scope(r)
	if service == "" {
		return false
	}
	quoted, _ := json.Marshal(message)
	kind, body := "application/json", `{"__type":"AccessDeniedException","message":`+string(quoted)+"}"
	if asXML := "<Error><Code>AccessDenied</Code><Message>" + html.EscapeString(message) + "</Message></Error>"; policy.IsS3(service) {
		kind, body = "application/xml", asXML
	} else if strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		kind, body = "text/xml", "<ErrorResponse>"+asXML+"</ErrorResponse>"
	}
	w.Header().Set("Content-Type", kind)
	w.WriteHeader(http.StatusForbidden)
	fmt.Fprintln(w, body)
	return true
}
