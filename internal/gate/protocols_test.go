package gate

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/proxy"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/agent-room/room/internal/policy"
)

type grpcService struct {
	grpc_testing.UnimplementedTestServiceServer
}

func (grpcService) EmptyCall(ctx context.Context, _ *grpc_testing.Empty) (*grpc_testing.Empty, error) {
	return &grpc_testing.Empty{}, grpc.SetTrailer(ctx, metadata.MD{"echo": metadata.ValueFromIncomingContext(ctx, "authorization")})
}

func (grpcService) FullDuplexCall(stream grpc_testing.TestService_FullDuplexCallServer) error {
	for {
		in, err := stream.Recv()
		if err != nil {
			return status.Error(codes.Aborted, "no more")
		}
		if err := stream.Send(&grpc_testing.StreamingOutputCallResponse{Payload: in.GetPayload()}); err != nil {
			return err
		}
	}
}

// Case N7, with gRPC's own client and server.
func TestGRPCWorksOnAHostWithASecret(t *testing.T) {
	ca, listener := must(NewAuthority())(t), must(net.Listen("tcp", "127.0.0.1:0"))(t)
	server := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(must(ca.certificate("api.example.com"))(t))))
	grpc_testing.RegisterTestServiceServer(server, grpcService{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	r := rigWith(t, Upstream{Roots: ca.pem(), ConnectTo: must(ParseConnectTo([]string{"api.example.com:443=" + listener.Addr().String()}))(t)},
		"KEY@POST api.example.com/grpc.testing.TestService/*Call", `deny = ["api.example.com/*/Cacheable*"]`)
	conn := must(grpc.NewClient("passthrough:///api.example.com:443", grpc.WithTransportCredentials(credentials.NewTLS(r.tlsConfig(""))),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return r.dial(443), nil })))(t)
	defer conn.Close()
	client := grpc_testing.NewTestServiceClient(conn)

	var trailer metadata.MD
	if _, err := client.EmptyCall(t.Context(), &grpc_testing.Empty{}, grpc.Trailer(&trailer)); err != nil || fmt.Sprint(trailer["echo"]) != "[Bearer "+strings.Repeat("*", len(key))+"]" {
		t.Errorf("a call gave the trailer %v, %v", trailer, err)
	}
	for range 20 { // a status with no message is one frame, and a flush would race with its end
		if _, err := client.UnaryCall(t.Context(), &grpc_testing.SimpleRequest{}); status.Code(err) != codes.Unimplemented {
			t.Fatalf("a status alone came as %v", err)
		}
	}
	if _, err := client.CacheableUnaryCall(t.Context(), &grpc_testing.SimpleRequest{}); status.Code(err) != codes.PermissionDenied {
		t.Errorf("a refusal came as %v", err)
	}
	stream := must(client.FullDuplexCall(t.Context()))(t)
	for _, message := range []string{"one", "ends like the key: " + key[:1], strings.Repeat("x", 1<<20)} {
		_ = stream.Send(&grpc_testing.StreamingOutputCallRequest{Payload: &grpc_testing.Payload{Body: []byte(message)}}) // a failure shows next
		if got := must(stream.Recv())(t).GetPayload().GetBody(); string(got) != message {
			t.Errorf("%.20q came back as %.20q", message, got)
		}
	}
	_ = stream.CloseSend()
	if _, err := stream.Recv(); status.Code(err) != codes.Aborted {
		t.Errorf("the stream ended with %v", err)
	}
}

// The mock sends each part only once the header or part before it has arrived.
func TestABodyOfKnownLengthIsNotBuffered(t *testing.T) {
	bothVersions(t, func(t *testing.T, h2 bool) {
		arrived := make(chan struct{})
		r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Content-Length"], w.Header()["Content-Type"] = []string{"6"}, nil
			for _, part := range []string{"<a>", "two"} {
				_ = http.NewResponseController(w).Flush()
				<-arrived
				fmt.Fprint(w, part)
			}
		}, "KEY@api.example.com")
		response := r.open(h2, "GET", "https://api.example.com/")
		arrived <- struct{}{}
		must(io.ReadFull(response.Body, make([]byte, 3)))(t)
		close(arrived)
		if got := r.text(response); !strings.HasPrefix(got, "200 two") || strings.Contains(got, "Content-Type") {
			t.Errorf("got %q", got)
		}
	})
}

// A large body goes out in batches. Its start must not wait for one to fill, and nothing of it may stay behind for the next request.
func TestALargeBodyIsNotHeldBack(t *testing.T) {
	rest, arrived := strings.Repeat("filler "+key, batchSize/8), make(chan struct{})
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len("start.")+len(rest)))
		fmt.Fprint(w, "start.")
		_ = http.NewResponseController(w).Flush()
		<-arrived
		fmt.Fprint(w, rest)
	}, "KEY@api.example.com")
	client, dials := r.client(false), 0
	dial := client.DialContext
	client.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		dials++
		return dial(ctx, network, address)
	}
	for range 2 {
		response := must(client.RoundTrip(must(http.NewRequest(http.MethodGet, "https://api.example.com/", nil))(t)))(t)
		must(io.ReadFull(response.Body, make([]byte, len("start."))))(t)
		arrived <- struct{}{}
		got := string(must(io.ReadAll(response.Body))(t))
		if response.Body.Close(); got != strings.ReplaceAll(rest, key, strings.Repeat("*", len(key))) {
			t.Errorf("got %d bytes, which end in %q", len(got), got[max(0, len(got)-50):])
		}
	}
	if dials != 1 {
		t.Errorf("it took %d connections", dials)
	}
}

func TestALargeBodyThatEitherSideBreaksOffEnds(t *testing.T) {
	ended := make(chan struct{})
	r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(1<<40))
		for err := error(nil); err == nil; {
			if _, err = w.Write(make([]byte, 2*batchSize)); r.URL.Path == "/cut" {
				panic(http.ErrAbortHandler)
			}
		}
		ended <- struct{}{}
	}, "KEY@api.example.com", "http://api.example.com")
	for i, site := range []string{"http://api.example.com", "https://api.example.com"} {
		if n, err := io.Copy(io.Discard, r.open(false, "GET", site+"/cut").Body); err == nil || n != 2*batchSize {
			t.Errorf("%s: got %d bytes and %v", site, n, err)
		}
		r.open(false, "GET", site+"/endless").Body.Close()
		<-ended
		r.logged(2 * (i + 1))
	}
}

type dialer func() net.Conn

func (d dialer) Dial(string, string) (net.Conn, error) { return d(), nil }

func TestSOCKSMeetsTheSameRules(t *testing.T) {
	r := newRig(t, nil, "KEY@api.example.com", "tcp://db.example.com:5432", "tcp://[2600::1]:22")
	for _, to := range []string{"db.example.com:5432", "[2600::1]:22", "db.example.com:22"} {
		r.Upstream.ConnectTo[must(policy.ParseEndpoint(to, 0))(t)] = must(policy.ParseEndpoint(r.mock.PlainAddr, 0))(t)
	}
	socks := must(proxy.SOCKS5("tcp", "gate:1", nil, dialer(func() net.Conn { return r.dial(Proxy.Port()) })))(t)
	for _, c := range []struct{ to, name, want string }{
		{"api.example.com:443", "api.example.com", "200 OK"},
		{Address.String() + ":443", "api.example.com", "200 OK"}, // resolved in the room
		{"other.example.com:443", "other.example.com", "403 Forbidden"},
		{"other.example.com:443", "api.example.com", "403 Forbidden"},
		{"db.example.com:5432", "", "200 OK"},
		{r.plan.Load().names["db.example.com"].String() + ":5432", "", "200 OK"},
		{"[2600::1]:22", "", "200 OK"},
		{"db.example.com:22", "", "not allowed by ruleset"},
		{"bad name:443", "", "address type not supported"},
	} {
		conn, err := socks.Dial("tcp", c.to)
		got := fmt.Sprint(err)
		if err == nil {
			if c.name != "" {
				conn = tls.Client(conn, r.tlsConfig(c.name))
			}
			fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", cmp.Or(c.name, "raw"))
			got, _ = bufio.NewReader(conn).ReadString('\n')
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	if n := strings.Count(r.mock.Seen(), key); n != 2 || !slices.ContainsFunc(r.Summary().Refused, func(r Refused) bool { return r.Rule == "tcp://db.example.com:22" }) {
		t.Errorf("the mock saw the key %d times, and the refusals are %+v", n, r.Summary().Refused)
	}
}

func FuzzSOCKS(f *testing.F) {
	f.Add([]byte("\x05\x01\x00\x05\x01\x00\x03\x05A.com\x01\xbb"))
	f.Fuzz(func(t *testing.T, data []byte) {
		to, status, err := readSOCKS(struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(data), io.Discard}, "")
		if again, _ := policy.ParseEndpoint(to.String(), 0); err == nil && status == socksGranted && (again != to || to.Host == "") {
			t.Errorf("granted %+v", to)
		}
	})
}
