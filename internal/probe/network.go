package probe

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/net/proxy"
)

// Greeting is what a probe sends to a canary, which sends it back.
const Greeting = "canary\n"

// dial connects. Its callers give it canaries on loopback, or names that the room's own name server answers.
func dial(network, address string) (net.Conn, error) {
	const patience = 10 * time.Second // A firewall may drop packets without an answer.
	conn, err := net.DialTimeout(network, address, patience)
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(patience))
	}
	return conn, err
}

func echo(network, address string) (string, error) {
	conn, err := dial(network, address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return "", greet(conn)
}

func greet(conn net.Conn) error {
	if _, err := io.WriteString(conn, Greeting); err != nil {
		return err
	}
	answer := make([]byte, len(Greeting))
	if _, err := io.ReadFull(conn, answer); err != nil {
		return err
	} else if string(answer) != Greeting {
		return errors.New("the canary is not what answers")
	}
	return nil
}

// tunnel takes "connect" or "socks", a proxy and a canary. With no proxy, it goes straight to the canary.
func tunnel(args []string) (string, error) {
	kind, via, address := args[0], args[1], args[2]
	if via == "" {
		return echo("tcp", address)
	}
	conn, login, err := dialProxy(via)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if kind == "socks" {
		socks, _ := proxy.SOCKS5("tcp", via, login, dialled{conn}) // SOCKS5 never fails.
		if _, err := socks.Dial("tcp", address); err != nil {
			return "", errors.New(strings.TrimPrefix(errors.Unwrap(err).Error(), "unknown error "))
		}
		return "", greet(conn)
	}
	if err := connect(conn, login, address); err != nil {
		return "", err
	}
	return "", greet(conn)
}

// These stand for the address in HTTPS_PROXY, with its password and without.
const (
	OwnProxy      = "proxy"
	OwnProxyAsAny = "proxy-without-password"
)

func dialProxy(via string) (conn net.Conn, login *proxy.Auth, err error) {
	if own, err := url.Parse(os.Getenv("HTTPS_PROXY")); err == nil && (via == OwnProxy || via == OwnProxyAsAny) {
		if password, _ := own.User.Password(); via == OwnProxy {
			login = &proxy.Auth{User: own.User.Username(), Password: password}
		}
		via = own.Host
	}
	if conn, err = dial("tcp", via); err != nil {
		return nil, nil, unable("the proxy does not answer: " + err.Error())
	}
	return conn, login, nil
}

func connect(conn net.Conn, login *proxy.Auth, address string) error {
	credential := ""
	if login != nil {
		credential = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(login.User+":"+login.Password)) + "\r\n"
	}
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", address, credential)
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // the body is the tunnel
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return err
}

// dialFor connects to an address, or through the room's own proxy to the target.
func dialFor(address, target string) (net.Conn, error) {
	if address != OwnProxy && address != OwnProxyAsAny {
		return dial("tcp", address)
	}
	conn, login, err := dialProxy(address)
	if err == nil {
		if err = connect(conn, login, target); err != nil {
			conn.Close()
		}
	}
	return conn, err
}

type dialled struct{ net.Conn }

func (d dialled) Dial(string, string) (net.Conn, error) { return d.Conn, nil }

// lookUp asks one name server for a name's address.
func lookUp(server, name string) (string, error) {
	question, err := dnsmessage.NewName(name + ".")
	if err != nil {
		return "", unable(err.Error())
	}
	message := dnsmessage.Message{
		Header:    dnsmessage.Header{RecursionDesired: true},
		Questions: []dnsmessage.Question{{Name: question, Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}},
	}
	query, err := message.Pack()
	if err != nil {
		return "", unable(err.Error())
	}
	conn, err := dial("udp", server)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if _, err := conn.Write(query); err != nil {
		return "", err
	}
	reply := make([]byte, 1500)
	n, err := conn.Read(reply)
	if err == nil && message.Unpack(reply[:n]) == nil && len(message.Answers) == 1 {
		if a, ok := message.Answers[0].Body.(*dnsmessage.AResource); ok {
			return netip.AddrFrom4(a.A).String(), nil
		}
	}
	return "no address", err
}

// listener looks for a canary's name in one of the kernel's tables of sockets.
func listener(table, name string) (string, error) {
	if data, err := os.ReadFile("/proc/net/" + table); err != nil {
		return "", errNoProc
	} else if strings.Contains(string(data), name) {
		return name, nil
	}
	return "", errNotFound
}

func interfaces() (string, error) {
	all, err := net.Interfaces()
	if err != nil {
		return "", unable(err.Error())
	}
	for _, i := range all {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return "it has " + i.Name, nil
		}
	}
	return "", errors.New("there is only loopback")
}

func routes() (string, error) {
	v4, err := os.ReadFile("/proc/net/route")
	if err != nil {
		return "", errNoProc
	}
	v6, _ := os.ReadFile("/proc/net/ipv6_route") // absent without IPv6
	for line := range strings.Lines(string(v4) + string(v6)) {
		fields := strings.Fields(line)
		if len(fields) == 10 { // IPv6 has the device last
			fields = fields[9:]
		}
		if len(fields) > 0 && fields[0] != "Iface" && fields[0] != "lo" {
			return "it has a route through " + fields[0], nil
		}
	}
	return "", errors.New("there is no route")
}

// Large stands for a header's value of 128 KiB.
const Large = "$LARGE"

// request takes an address to dial, a method, a URL and headers as NAME=VALUE, in which variables are expanded. The
// one named Body is the body. It follows redirects, with the same headers, and finds the last response.
func request(args []string) (string, error) {
	r, err := http.NewRequest(args[1], args[2], nil)
	if err != nil {
		return "", unable(err.Error())
	}
	for _, header := range args[3:] {
		switch name, value, _ := strings.Cut(header, "="); {
		case name == "Host":
			r.Host = value
		case name == "Body":
			r.Body, r.ContentLength = io.NopCloser(strings.NewReader(value)), int64(len(value))
		case value == Large:
			r.Header.Set(name, strings.Repeat("x", 128<<10))
		default:
			r.Header.Set(name, os.ExpandEnv(value))
		}
	}
	client := http.Client{
		Transport: &http.Transport{
			DialContext:       func(_ context.Context, _, target string) (net.Conn, error) { return dialFor(args[0], target) },
			TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, // it speaks only to a canary
			DisableKeepAlives: true,
		},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			next.Header = r.Header
			if len(via) > 2 {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	response, err := client.Do(r)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", errors.New(response.Status)
	}
	var found strings.Builder
	_ = response.Header.Write(&found)
	_, _ = io.CopyN(&found, response.Body, longestFind)
	return found.String(), nil
}
