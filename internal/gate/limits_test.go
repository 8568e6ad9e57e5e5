package gate

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/policy"
)

func liveMegabytes() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc+m.StackInuse) >> 20
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// The mock measures when it has had all of the upload, and again when it has sent all of the download.
func TestLargeBodiesTakeConstantMemory(t *testing.T) {
	const size = 256 << 20
	bothVersions(t, func(t *testing.T, h2 bool) {
		before, grown := liveMegabytes(), make(chan int, 2)
		r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			grown <- liveMegabytes() - before
			_, _ = io.CopyN(w, zeros{}, n)
			grown <- liveMegabytes() - before
		}, "KEY@api.example.com")
		body := r.send(h2, must(http.NewRequest(http.MethodPut, "https://api.example.com/", io.LimitReader(zeros{}, size)))(t)).Body
		if n, err := io.Copy(io.Discard, body); n != size || err != nil {
			t.Fatalf("got %d bytes, %v", n, err)
		}
		if up, down := <-grown, <-grown; max(up, down) > 16 {
			t.Errorf("the heap grew by %d MB and %d MB", up, down)
		}
	})
}

func TestAHugeHeaderIsRefused(t *testing.T) {
	r := newRig(t, nil, "KEY@api.example.com")
	conn := tls.Client(r.dial(443), r.tlsConfig("api.example.com"))
	go fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: api.example.com\r\nX: %s\r\n\r\n", strings.Repeat("x", 2*maxHeaderBytes))
	if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, " 431 ") {
		t.Errorf("got %q, %v", line, err)
	}
	request := must(http.NewRequest(http.MethodGet, "https://api.example.com/", nil))(t)
	request.Header.Set("X", strings.Repeat("x", 2*maxHeaderBytes))
	if response, err := r.client(true).RoundTrip(request); err == nil && response.StatusCode != http.StatusRequestHeaderFieldsTooLarge || r.mock.Seen() != "" {
		t.Errorf("over HTTP/2 got %v, and the mock saw %.80q", response, r.mock.Seen())
	}
}

func TestRequestsWithoutEndMeetALimit(t *testing.T) {
	var open atomic.Int64
	r := newRig(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/wait" {
			open.Add(1)
			<-r.Context().Done()
		}
	}, "KEY@api.example.com")
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	client := r.client(true)
	r.ask(true, "GET", "https://api.example.com/")
	r.logged(1)
	lab.Eventually(t, "the first request to end", func() bool { return r.requests.Load() == 0 })
	for range maxRequests {
		wg.Go(func() {
			_, _ = client.RoundTrip(must(http.NewRequestWithContext(ctx, http.MethodGet, "https://api.example.com/wait", nil))(t))
		})
	}
	lab.Eventually(t, "every request to arrive", func() bool { return open.Load() == maxRequests })
	if got := r.ask(true, "GET", "https://api.example.com/"); !strings.Contains(got, "403 room: refused https://api.example.com: the room has 512 requests open") {
		t.Errorf("one more got %q", got)
	}
	cancel()
	wg.Wait()
	lab.Eventually(t, "room for another", func() bool { return strings.HasPrefix(r.ask(true, "GET", "https://api.example.com/"), "200") })
}

// The service never reads or closes, so the gate holds each tunnel whatever the room does with its end.
func TestConnectionsWithoutEndMeetALimit(t *testing.T) {
	var dialled atomic.Int64
	to := policy.Endpoint{Host: "db.example.com", Port: 5432}
	r := rigWith(t, Upstream{ConnectTo: map[policy.Endpoint]policy.Endpoint{to: to}, connect: func(context.Context, string, string) (net.Conn, error) {
		dialled.Add(1)
		near, _ := net.Pipe()
		return pipe{near}, nil
	}}, "tcp://"+to.String())
	door := netip.AddrPortFrom(r.plan.Load().names["db.example.com"], to.Port)
	var turnedAway atomic.Int64
	for range maxConnections + 100 {
		go func() {
			near, far := net.Pipe()
			near.Close()
			r.Serve(pipe{far}, door)
			turnedAway.Add(1)
		}()
	}
	lab.Eventually(t, "each to be served or turned away", func() bool { return dialled.Load()+turnedAway.Load() >= maxConnections+100 })
	if dialled.Load() != maxConnections {
		t.Errorf("dialled %d", dialled.Load())
	}
}

// Each stream has a service that never stops sending and a room that reads nothing.
func TestStalledStreamsHoldBoundedMemory(t *testing.T) {
	const streams = 64
	var written atomic.Int64
	r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		for chunk := make([]byte, 16<<10); r.Context().Err() == nil && written.Load() < streams*16<<20; written.Add(int64(len(chunk))) {
			_, _ = w.Write(chunk)
		}
	}, "KEY@api.example.com")
	before, client := liveMegabytes(), r.client(true)
	client.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 10}
	for range streams {
		defer must(client.RoundTrip(must(http.NewRequest(http.MethodGet, "https://api.example.com/", nil))(t)))(t).Body.Close()
	}
	last := int64(-1)
	lab.Eventually(t, "the service to stall", func() bool {
		time.Sleep(100 * time.Millisecond)
		defer func() { last = written.Load() }()
		return written.Load() == last
	})
	if grown := liveMegabytes() - before; grown > streams*3/2 {
		t.Errorf("%d stalled streams hold %d MB", streams, grown)
	}
}

// rawH2 starts a connection whose streams have a window, and returns a way to ask on it. It reads nothing.
func (r rig) rawH2(window uint32) (ask func(path string)) {
	config := r.tlsConfig("api.example.com")
	config.NextProtos = []string{"h2"}
	conn := tls.Client(r.dial(443), config)
	fmt.Fprint(conn, http2.ClientPreface)
	frames, id := http2.NewFramer(conn, conn), uint32(1)
	_, _ = frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: window}), frames.WriteWindowUpdate(0, 1<<30)
	return func(path string) {
		var block bytes.Buffer
		encoder := hpack.NewEncoder(&block)
		for _, field := range [][2]string{{":method", "GET"}, {":scheme", "https"}, {":authority", "api.example.com"}, {":path", path}} {
			_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
		}
		_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true})
		id += 2
	}
}

func TestRefusalsThatAreNeverReadMeetTheLimitToo(t *testing.T) {
	r, before := newRig(t, nil), runtime.NumGoroutine()
	for range 8 {
		ask := r.rawH2(1)
		for range 240 {
			ask("/")
		}
	}
	lab.Eventually(t, "the limit to be logged", func() bool {
		return slices.ContainsFunc(r.logged(1), func(e Entry) bool { return e.Host == "" && strings.Contains(e.Reason, "512 requests open") })
	})
	lab.Eventually(t, "the rest to be dropped", func() bool { return runtime.NumGoroutine()-before < maxRequests*7/2 }) // three each
}

func TestAStreamEndsThoughTheRoomReadsNothingAtAll(t *testing.T) {
	t.Parallel()
	r := newRig(t, endless(make(chan struct{}, 1)), "KEY@api.example.com")
	r.rawH2(1 << 30)("/flood")
	last := int64(0)
	lab.Eventually(t, "the connection to fill", func() (full bool) {
		time.Sleep(100 * time.Millisecond)
		r.flows.mu.Lock()
		defer r.flows.mu.Unlock()
		for f := range r.flows.open {
			full, last = last > 0 && f.received.Load() == last, f.received.Load()
		}
		return full
	})
	r.change(func(p *policy.Policy) { p.Grants[0].Ended = "has been revoked" })
	if e := r.logged(1)[0]; !strings.Contains(e.Reason, "revoked") {
		t.Errorf("logged %+v", e)
	}
}
