package gate

import (
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// forward sends a request on and relays the response. It returns an error only if nothing has been answered.
func (g *Gate) forward(x *exchange) (failure error) {
	control := http.NewResponseController(x.w)
	_ = control.EnableFullDuplex() // HTTP/2 is full duplex whatever this returns.
	proxy := &httputil.ReverseProxy{
		Transport:    roundTripper(func(out *http.Request) (*http.Response, error) { return g.sendWithPathToken(x, out) }),
		BufferPool:   buffers{},
		ErrorLog:     quiet,
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
		Rewrite: func(p *httputil.ProxyRequest) {
			in := x.r.URL
			p.Out.URL = &url.URL{Scheme: string(x.Scheme), Host: x.String(), Path: in.Path, RawPath: in.RawPath, RawQuery: in.RawQuery}
			p.Out.Host = x.Authority()
		},
	}
	out := &relay{ResponseWriter: x.w, final: x.Brokered() || x.token != nil}
	defer func() {
		if out.batched != nil {
			out.batched.letGo()
		}
	}()
	proxy.ModifyResponse = func(r *http.Response) error {
		g.explainNoToken(x, r)
		// A stream is flushed at every write. A short response is not, so it leaves in one piece, and an
		// empty one never is, since a gRPC status with no message has to be a single frame.
		x.entry.Status = r.StatusCode
		if r.ContentLength != 0 {
			proxy.FlushInterval = 2 * time.Millisecond
		}
		if x.r.ProtoMajor == 1 && r.StatusCode >= http.StatusOK && r.ContentLength > batchSize { // HTTP/2 shares its connection
			out.batched = clientOf(x.ctx)
			out.batched.hold()
		}
		return g.relayBody(x, r)
	}
	proxy.ServeHTTP(out, x.r)
	if failure == nil {
		// In full duplex, net/http breaks the connection's next request if this body is left unread.
		if x.sent.Load() != x.r.ContentLength && x.r.ProtoMajor == 1 && x.entry.Status != http.StatusSwitchingProtocols {
			_ = out.FlushError()
		}
		x.r.Body.Close()
	}
	return failure
}

// relayBody counts what the room gets, and scrubs it on a host with a secret.
func (g *Gate) relayBody(x *exchange, r *http.Response) error {
	body := r.Body
	if x.Brokered() {
		var err error
		if body, err = g.scrub(x, r); err != nil {
			return err
		}
	}
	counted := withReader(body, meter{body, &x.received})
	if r.StatusCode != http.StatusSwitchingProtocols {
		r.Body = withReader(counted, reader(func(p []byte) (int, error) {
			n, err := counted.Read(p)
			if err != nil && !errors.Is(err, io.EOF) && x.ctx.Err() == nil {
				x.entry.Reason = "the response broke off: " + unquoted(err)
			}
			return n, err
		}))
		return nil
	}
	upstream, ok := r.Body.(io.Writer)
	if !ok {
		return errors.New("it switched protocols unasked")
	}
	service := socket{counted, upstream, &x.sent}
	r.Body = service
	if x.scanner != nil {
		r.Body = g.judgeSocket(x, service)
	}
	return nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A relay passes a response's header on as it is.
type relay struct {
	http.ResponseWriter
	batched *client // if its writes are held until they are flushed
	final   bool    // informational responses are dropped, since nothing scrubs them
}

func (w *relay) WriteHeader(status int) {
	if status >= http.StatusOK && w.Header()["Content-Type"] == nil {
		w.Header()["Content-Type"] = nil // or net/http guesses one
	}
	if status >= http.StatusOK || !w.final {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *relay) FlushError() error {
	if err := http.NewResponseController(w.ResponseWriter).Flush(); err != nil || w.batched == nil {
		return err
	}
	return w.batched.flush()
}

func (w *relay) Unwrap() http.ResponseWriter { return w.ResponseWriter }

const bufferSize = 64 << 10

var bufferPool = sync.Pool{New: func() any { return new([bufferSize]byte) }}

type buffers struct{}

func (buffers) Get() []byte  { return bufferPool.Get().(*[bufferSize]byte)[:] }
func (buffers) Put(b []byte) { bufferPool.Put((*[bufferSize]byte)(b)) }

// withReader reads from r, and closes body.
func withReader(body io.Closer, r io.Reader) io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{r, body}
}

type reader func([]byte) (int, error)

func (f reader) Read(p []byte) (int, error) { return f(p) }

type meter struct {
	input io.Reader
	count *atomic.Int64
}

func (m meter) Read(p []byte) (int, error) {
	n, err := m.input.Read(p)
	m.count.Add(int64(n))
	return n, err
}

// A socket is the service's end of a WebSocket.
type socket struct {
	io.ReadCloser
	output io.Writer
	sent   *atomic.Int64
}

func (s socket) Write(p []byte) (int, error) {
	n, err := s.output.Write(p)
	s.sent.Add(int64(n))
	return n, err
}

// CloseWrite lets the service finish what it has to say after the room has.
func (s socket) CloseWrite() error {
	if half, ok := s.output.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
