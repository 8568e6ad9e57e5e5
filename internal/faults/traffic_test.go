//go:build linux

package faults

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agent-room/room/internal/lab"
)

var duration = flag.Duration("traffic", 0, "keep the traffic up for this long, at two rounds a second")

// holdings are what a supervisor has.
type holdings struct{ Descriptors, Goroutines, Bytes int }

// The gate takes the process boundary's connections from sockets, and gVisor's from the wire.
func TestMixedTrafficLeaksNothing(t *testing.T) {
	t.Parallel()
	for i, boundary := range []string{"process", "gvisor"} {
		t.Run(boundary, func(t *testing.T) {
			if t.Parallel(); i > 0 && *duration == 0 {
				t.Skip("it is slow, so it takes -traffic")
			}
			const warmUp, least = 4, 12 // rounds
			r := startTraffic(t, boundary, fmt.Sprint(7001+i))
			for range warmUp {
				r.round()
			}
			var before holdings
			r.mock.HangUp()
			lab.Eventually(t, "the room to come to rest", func() bool {
				last := before
				time.Sleep(200 * time.Millisecond)
				before = r.holdings()
				return before.Descriptors == last.Descriptors && before.Goroutines == last.Goroutines
			})
			rounds := 0
			for end := time.Now().Add(*duration); rounds < least || time.Now().Before(end); rounds++ {
				if r.round(); *duration > 0 {
					time.Sleep(500 * time.Millisecond)
				}
			}
			var after holdings
			defer func() { t.Logf("before %+v, and after %d rounds %+v", before, rounds, after) }()
			lab.Eventually(t, "the room to hold no more than before", func() bool {
				const slack = 384 << 10 // the runtime keeps each goroutine's record and each map's buckets
				r.mock.HangUp()
				time.Sleep(50 * time.Millisecond)
				after = r.holdings()
				return after.Descriptors <= before.Descriptors && after.Goroutines <= before.Goroutines && after.Bytes <= before.Bytes+slack
			})
			if seen := r.mock.Seen(); strings.Count(seen, "Bearer made-up-key") < rounds {
				t.Error("the secret was not sent in each round")
			}
		})
	}
}

type trafficRoom struct {
	*testing.T
	*lab.User
	mock      *lab.Mock
	orders    io.Writer
	answers   *bufio.Reader
	gauge     string
	published string
}

func startTraffic(t *testing.T, boundary, port string) trafficRoom {
	lab.NeedBoundary(t, boundary)
	r := trafficRoom{T: t, User: lab.NewUser(t), gauge: "@gauge-" + boundary, published: "127.0.0.1:" + port}
	r.mock = r.Mock(http.HandlerFunc(serveTraffic))
	r.Env = append(r.Env, "GAUGE="+r.gauge, "KEY=made-up-key")
	cmd := r.Command(strings.Fields(fmt.Sprintf(`gauge run -q --boundary %s --mount %s:/opt/gauge --publish %s:7000
		--allow tunnel.example.com --connect-to tunnel.example.com:443=%s
		--secret KEY@secret.example.com --connect-to secret.example.com:443=%[4]s
		--allow down.example.com/** --connect-to down.example.com:443=127.0.0.1:1
		--allow http://plain.example.com --connect-to plain.example.com:80=%s
		--allow tcp://raw.example.com:5000 --connect-to raw.example.com:5000=%[5]s
		/opt/gauge traffic`, boundary, filepath.Join(lab.Dir(), "bin/gauge"), port, r.mock.Addr, r.mock.PlainAddr))...)
	cmd.Cancel, cmd.WaitDelay, cmd.Stderr = nil, 0, os.Stderr // it may take longer than a command has
	orders, _ := cmd.StdinPipe()
	answers, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		orders.Close()
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
	})
	r.orders, r.answers = orders, bufio.NewReader(answers)
	return r
}

func serveTraffic(w http.ResponseWriter, r *http.Request) {
	_, err := io.Copy(io.Discard, r.Body)
	for chunk, more := make([]byte, 32<<10), true; more && err == nil; more = r.URL.Path == "/endless" {
		if _, err = w.Write(chunk); err == nil {
			err = http.NewResponseController(w).Flush()
		}
		time.Sleep(2 * time.Millisecond)
	}
	if err != nil || r.URL.Path == "/cut" {
		panic(http.ErrAbortHandler)
	}
}

// round has the workload make its connections. It then makes one to the published port, and a join that ends or is killed.
func (r trafficRoom) round() {
	r.Helper()
	fmt.Fprintln(r.orders)
	if answer, err := r.answers.ReadString('\n'); answer != "ok\n" {
		r.Fatal(answer, err)
	}
	conn, err := net.Dial("tcp", r.published)
	if err != nil {
		r.Fatal(err)
	}
	defer conn.Close()
	r.echo(conn, conn)

	join := r.Command("room", "run", "-q", "cat")
	input, _ := join.StdinPipe()
	output, _ := join.StdoutPipe()
	if err := join.Start(); err != nil {
		r.Fatal(err)
	}
	if r.echo(input, output); join.Process.Pid%2 == 0 {
		_ = join.Process.Kill()
	}
	_, _ = input.Close(), join.Wait()
}

func (r trafficRoom) echo(to io.Writer, from io.Reader) {
	r.Helper()
	fmt.Fprintln(to, "hello")
	if got, err := bufio.NewReader(from).ReadString('\n'); got != "hello\n" {
		r.Fatalf("the echo is %q: %v", got, err)
	}
}

func (r trafficRoom) holdings() (h holdings) {
	r.Helper()
	conn, err := net.Dial("unix", r.gauge)
	if err == nil {
		defer conn.Close()
		_, err = fmt.Fscan(conn, &h.Descriptors, &h.Goroutines, &h.Bytes)
	}
	if err != nil {
		r.Fatal(err)
	}
	return h
}
