package gate

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/agent-room/room/internal/lab"
)

func signedFor(service string) string {
	return "AWS4-HMAC-SHA256 Credential=rooms-own/20260101/eu-west-1/" + service + "/aws4_request, SignedHeaders=host, Signature=00"
}

// S3 is tested against a real server in cmd/room. Other services hash the body and escape the path twice.
func TestAnotherServiceGetsASignatureOverItsBody(t *testing.T) {
	bothVersions(t, func(t *testing.T, h2 bool) {
		r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			date, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
			again := r.Clone(r.Context())
			again.Header.Del("Authorization")
			_ = v4.NewSigner().SignHTTP(r.Context(), aws.Credentials{AccessKeyID: "MADEUPID", SecretAccessKey: key}, again, fmt.Sprintf("%x", sha256.Sum256(body)), "sqs", "eu-west-1", date)
			fmt.Fprint(w, again.Header.Get("Authorization") == r.Header.Get("Authorization"), len(body))
		}, `secrets.s = {routes = ["api.example.com"], aws = {services = ["sqs"]}}`)
		for _, size := range []int{0, 10, 1 << 20, 1 << 20, 1 << 20, 1 << 20, 1 << 20} { // more than there are turns
			if got := r.post(h2, "https://api.example.com/a%20b?x=1+2", strings.Repeat("x", size), "Authorization", signedFor("sqs"), "X-Amz-Security-Token", "rooms-own"); !strings.HasPrefix(got, fmt.Sprint("200 true ", size)) {
				t.Errorf("got %q", got)
			}
		}
		if got := r.post(h2, "https://api.example.com/", strings.Repeat("x", maxSignedBody+1), "Authorization", signedFor("sqs")); !strings.Contains(got, "over 16 MiB") {
			t.Errorf("a huge body got %q", got)
		}
		if seen := r.mock.Seen(); strings.Contains(seen, "rooms-own") || strings.Contains(seen, key) {
			t.Errorf("the mock saw\n%s", seen)
		}
	})
}

func TestUploadsThatWaitForATurnDoNotStarveThoseThatHaveOne(t *testing.T) {
	r := newRig(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) },
		`secrets.s = {routes = ["api.example.com"], aws = {services = ["sqs"], region = "us-east-1"}}`)
	client := &http.Client{Transport: r.client(true), Timeout: lab.Patience}
	upload := func() {
		if response, err := client.Post("https://api.example.com/", "application/json", strings.NewReader(strings.Repeat("x", 2<<20))); err != nil || response.StatusCode != http.StatusOK {
			t.Errorf("got %v, %v", response, err)
		}
	}
	upload() // so that all share its connection
	var wg sync.WaitGroup
	for range 4 * maxHeldBodies {
		wg.Go(upload)
	}
	wg.Wait()
	if got := r.ask(true, "GET", "https://api.example.com/", "Authorization", signedFor("sqs")); !strings.Contains(got, "only for the region us-east-1") {
		t.Errorf("another region got %q", got)
	}
}

func TestS3RequestsThatReachBeyondTheirPathNeedTheUsersWord(t *testing.T) {
	for _, permitted := range []bool{false, true} {
		r := newRig(t, nil, fmt.Sprintf(`secrets.s = {routes = ["api.example.com/bucket/**"], aws = {services = ["s3"], any_operation = %t}}`, permitted))
		for _, c := range [][]string{
			{"PUT", "/bucket/x", "X-Amz-Copy-Source", "/private/x"},
			{"PUT", "/bucket/x", "X-Amz-Acl", "public-read"},
			{"PUT", "/bucket/x", "X-Amz-Grant-Read", "id=x"},
			{"PUT", "/bucket/x?acl"},
			{"PUT", "/bucket?%70olicy"},
			{"POST", "/bucket?delete"},
			{"POST", "/bucket"},
		} {
			if got := r.ask(true, c[0], "https://api.example.com"+c[1], append(c[2:], "Authorization", signedFor("s3"))...); strings.Contains(got, "aws.any_operation") == permitted {
				t.Errorf("%q, permitted %t: got %q", c, permitted, got)
			}
		}
		if (r.mock.Seen() != "") != permitted {
			t.Errorf("the mock saw\n%s", r.mock.Seen())
		}
		if got := r.ask(true, "GET", "https://api.example.com/bucket/x", "Authorization", signedFor("iam")); !strings.Contains(got, "signs only for s3") {
			t.Errorf("another service got %q", got)
		}
	}
}
