package conformance

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/room"
)

func TestMain(m *testing.M) { lab.Main(m, lab.Build("./cmd/room", "./internal/conformance/probe")) }

// A subject is one boundary under test, with a user of its own whose project holds the probe.
type subject struct {
	*testing.T
	*lab.User
	flags []string
}

// each runs a test on every boundary, with nesting on and off where both exist.
func each(t *testing.T, test func(s subject)) {
	t.Helper()
	t.Parallel()
	for _, boundary := range room.Boundaries() {
		for _, nested := range []string{"false", "true"} {
			if nested == "true" && os.Geteuid() == 0 {
				continue
			}
			t.Run(boundary+"/nested="+nested, func(t *testing.T) {
				s := subject{t, lab.NewUser(t), []string{"--boundary", boundary, "--nested=" + nested}}
				if err := os.Link(filepath.Join(lab.Dir(), "bin/probe"), filepath.Join(s.Project, "probe")); err != nil {
					t.Fatal(err)
				}
				test(s)
			})
		}
	}
}

// with adds flags of room run.
func (s subject) with(flags ...string) subject {
	s.flags = slices.Concat(s.flags, flags)
	return s
}

func (s subject) inRoom(args ...string) []string {
	return slices.Concat([]string{"room", "run", "-q"}, s.flags, []string{"--"}, args)
}

// shell runs a script in the room, which has to succeed.
func (s subject) shell(script string) string {
	s.Helper()
	return s.Must(s.inRoom("sh", "-ec", script)...)
}

// wall checks that a probe succeeds outside the room and fails inside.
func (s subject) wall(probe ...string) {
	s.Helper()
	s.wallVia(s.Finish, probe...)
}

func (s subject) wallVia(run func(*exec.Cmd) lab.Result, probe ...string) {
	s.Helper()
	args := append([]string{"./probe"}, probe...)
	if control := run(s.Command(args...)); control.Status != 0 {
		lab.Missing(s, "untested: "+strings.Join(probe, " ")+" fails with no wall too: "+control.Stdout+control.Stderr)
	}
	if inside := run(s.Command(s.inRoom(args...)...)); inside.Status != 1 || !strings.Contains(inside.Stdout, "blocked:") {
		s.Errorf("%q was not blocked: %+v", probe, inside)
	}
}

// echoCanary listens, and returns the address.
func (s subject) echoCanary(network, address string) string {
	s.Helper()
	if network == "udp" {
		conn, err := net.ListenPacket(network, address)
		if err != nil {
			s.Fatal(err)
		}
		s.Cleanup(func() { conn.Close() })
		go func() {
			for packet := make([]byte, 64); ; {
				n, from, err := conn.ReadFrom(packet)
				if err != nil {
					return
				}
				_, _ = conn.WriteTo(packet[:n], from)
			}
		}()
		return conn.LocalAddr().String()
	}
	listener, err := net.Listen(network, address)
	if err != nil {
		lab.Missing(s, "untested: no canary: "+err.Error())
	}
	s.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(conn, conn)
				conn.Close()
			}()
		}
	}()
	return listener.Addr().String()
}
