package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing/iotest"
)

// traffic makes one round of connections for each line of its input, and answers with a line: "ok", or what went wrong.
// It echoes on port 7000 meanwhile.
func traffic() {
	listener, err := net.Listen("tcp", "127.0.0.1:7000")
	if err != nil {
		panic(err)
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				_, _ = io.Copy(conn, conn)
				conn.Close()
			}()
		}
	}()
	for n, lines := 0, bufio.NewScanner(os.Stdin); lines.Scan(); n++ {
		if err := round(n&1 == 0, n&2 == 0); err != nil {
			fmt.Printf("%q\n", err)
		} else {
			fmt.Println("ok")
		}
	}
}

func round(http2, proxied bool) error {
	request := func(url string, body io.Reader, status int, read int64) func() error {
		return func() error { return ask(http2, proxied, url, body, status, read) }
	}
	const all, some, broken = 1 << 30, 1000, 0
	tasks := []func() error{
		request("https://refused.example.com/", nil, http.StatusForbidden, all),
		request("http://refused.example.com/", nil, http.StatusForbidden, all),
		request("https://down.example.com/", nil, http.StatusBadGateway, all),
		abort("tunnel.example.com:443", ""),
		abort("tunnel.example.com:443", "\x16\x03\x01\x02\x00\x01"),
		abort("plain.example.com:80", "GET / HTTP/1.1\r\nHo"),
		abort("raw.example.com:5000", "GET /endless HTTP/1.1\r\nHost: raw\r\n\r\n"),
		abort(os.Getenv("ROOM_SOCKS"), "\x05\x01\x00\x05\x01"),
	}
	for _, site := range []string{"https://tunnel.example.com", "https://secret.example.com", "http://plain.example.com"} {
		tasks = append(tasks,
			request(site+"/whole", strings.NewReader("body"), http.StatusOK, all),
			request(site+"/endless", nil, http.StatusOK, some),
			request(site+"/cut", nil, broken, all),
			request(site+"/whole", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF)), broken, all),
		)
	}
	failures := make([]error, len(tasks))
	var running sync.WaitGroup
	for i, task := range tasks {
		running.Go(func() { failures[i] = task() })
	}
	running.Wait()
	return errors.Join(failures...)
}

// ask makes a request on a connection of its own, and reads so much of the answer. With no status, it has to fail.
func ask(http2, proxied bool, url string, body io.Reader, status int, read int64) error {
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	transport := &http.Transport{
		ForceAttemptHTTP2: http2, TLSClientConfig: &tls.Config{CurvePreferences: []tls.CurveID{tls.X25519}},
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			conn, err := net.Dial(network, address)
			if err == nil {
				context.AfterFunc(ctx, func() { conn.Close() })
			}
			return conn, err
		},
	}
	if proxied {
		transport.Proxy = http.ProxyFromEnvironment
	}
	request, err := http.NewRequest(http.MethodPost, url, body)
	if err != nil {
		return err
	}
	got := 0
	response, err := transport.RoundTrip(request)
	if err == nil {
		defer response.Body.Close()
		if _, err = io.Copy(io.Discard, io.LimitReader(response.Body, read)); err == nil {
			got = response.StatusCode
		}
	}
	if got != status && (status != 0 || got != http.StatusBadGateway) {
		return fmt.Errorf("%s: %w", url, cmp.Or(err, fmt.Errorf("status %d", got)))
	}
	return nil
}

// abort sends the start of something, and resets the connection.
func abort(address, start string) func() error {
	return func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		_, err = io.WriteString(conn, start)
		return errors.Join(err, conn.(*net.TCPConn).SetLinger(0), conn.Close())
	}
}
