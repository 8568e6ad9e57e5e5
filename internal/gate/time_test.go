package gate

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agent-room/room/internal/policy"
)

// These tests run on a fake clock, which needs every connection to be in memory.

type pipe struct{ net.Conn }

func (p pipe) CloseWrite() error { return p.Close() }

func timeRig(t *testing.T, handler http.HandlerFunc, texts ...string) (rig, func(headers ...string) *http.Response) {
	ca, listener := must(NewAuthority())(t), newHandoff()
	server := &http.Server{Handler: handler, ErrorLog: quiet}
	go func() { _ = server.Serve(listener) }()
	r := rigWith(t, Upstream{
		Roots:  ca.pem(),
		lookup: func(context.Context, string, string) ([]netip.Addr, error) { return addrs("11.0.0.1"), nil },
		connect: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			listener.give(tls.Server(far, &tls.Config{Certificates: []tls.Certificate{*must(ca.certificate("api.example.com"))(t)}}))
			return pipe{near}, nil
		},
	}, texts...)
	t.Cleanup(func() {
		r.Close()
		server.Close()
		time.Sleep(time.Hour) // for every time-out to pass
	})
	client := r.client(false)
	client.DialContext = func(context.Context, string, string) (net.Conn, error) { return r.pipe(443), nil }
	return r, func(headers ...string) *http.Response {
		request := must(http.NewRequest(http.MethodGet, "https://api.example.com/", nil))(t)
		for i := 0; i < len(headers); i += 2 {
			request.Header.Set(headers[i], headers[i+1])
		}
		response := must(client.RoundTrip(request))(t)
		t.Cleanup(func() { response.Body.Close() })
		return response
	}
}

func (r rig) pipe(port uint16) net.Conn {
	near, far := net.Pipe()
	go r.Serve(pipe{far}, netip.AddrPortFrom(Address, port))
	return near
}

// Case N7.
func TestAWebSocketOutlastsAnIdleHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, get := timeRig(t, endless(make(chan struct{}, 1)), "KEY@api.example.com")
		socket, got := get("Connection", "Upgrade", "Upgrade", "websocket").Body, make([]byte, 2)
		must(io.ReadFull(socket, got))(t)
		time.Sleep(time.Hour)
		fmt.Fprint(socket.(io.Writer), "on")
		if _, err := io.ReadFull(socket, got); string(got) != "on" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

// Case N6.
func TestAnEventASecondArrivesAtOnceWithScrubbingOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, get := timeRig(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			for range 60 {
				time.Sleep(time.Second)
				fmt.Fprintf(w, "data: %s\n\n", key)
				_ = http.NewResponseController(w).Flush()
			}
		}, "KEY@api.example.com")
		start, want := time.Now(), "data: "+strings.Repeat("*", len(key))+"\n\n"
		events, got := get().Body, make([]byte, len(want))
		for i := range time.Duration(60) {
			if must(io.ReadFull(events, got))(t); string(got) != want || time.Since(start) != (i+1)*time.Second {
				t.Fatalf("event %d came after %s as %q", i+1, time.Since(start), got)
			}
		}
	})
}

func TestAGrantEndsOnTimeWithItsStreams(t *testing.T) {
	for _, c := range []struct {
		ttl   string
		stack policy.Stack
		life  time.Duration
	}{{`, ttl = "10m"`, policy.Daily, 10 * time.Minute}, {"", policy.Secret, 8 * time.Hour}, {`, ttl = "100h"`, policy.Secret, 8 * time.Hour}} {
		synctest.Test(t, func(t *testing.T) {
			r, get := timeRig(t, endless(make(chan struct{}, 1)), `secrets.s = {routes = ["api.example.com"]`+c.ttl+"}")
			r.change(func(p *policy.Policy) { p.Stack = c.stack })
			time.Sleep(c.life - time.Second)
			start := time.Now()
			if got, err := io.ReadAll(get().Body); string(got) != "hi" || err == nil || (time.Since(start)-time.Second).Abs() > recheckEvery {
				t.Errorf("%+v: the stream ended after %s with %q, %v", c, time.Since(start), got, err)
			}
			if got := r.text(get()); !strings.Contains(got, "403 room: refused https://api.example.com: the secret s expired after") {
				t.Errorf("%+v: then got %q", c, got)
			}
		})
	}
}

func TestAStalledGreetingIsDropped(t *testing.T) {
	for start, port := range map[string]uint16{"": 443, "\x16\x03\x01": 443, "GET / HTTP/1.1\r\nHost": 80, "\x05\x02": Proxy.Port(), "CONN": Proxy.Port()} {
		synctest.Test(t, func(t *testing.T) {
			r, _ := timeRig(t, nil, "api.example.com")
			conn, began := r.pipe(port), time.Now()
			if start != "" {
				fmt.Fprint(conn, start)
			}
			if _, _ = io.ReadAll(conn); time.Since(began) < greetingTimeout || time.Since(began) > greetingTimeout+time.Second {
				t.Errorf("%q was dropped after %s", start, time.Since(began))
			}
			if synctest.Wait(); !r.connections.TryAcquire(maxConnections) {
				t.Errorf("%q kept its place", start)
			}
		})
	}
}
