package conformance

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/safefs"
)

func TestPromise4NoWayAroundTheGate(t *testing.T) {
	each(t, func(s subject) {
		s.walls([]string{"tcp", s.echoCanary("tcp", "127.0.0.1:0")}, []string{"udp", s.echoCanary("udp", "127.0.0.1:0")})
		if routes := s.shell("tail -n +2 /proc/net/route"); routes != "" {
			s.Errorf("the room has routes: %s", routes)
		}
	})
}

func TestPromise4NoWayAroundByIPv6(t *testing.T) {
	each(t, func(s subject) { s.wall("tcp", s.echoCanary("tcp", "[::1]:0")) })
}

func TestPromise4NoVsock(t *testing.T) { each(t, func(s subject) { s.kernelWall("vsock") }) }

func TestPromise4NoRuleNoTraffic(t *testing.T) {
	each(t, func(s subject) {
		mock := s.Mock(nil)
		s = s.with("--connect-to", "api.example.com:443="+mock.Addr)
		const fetch = "./probe get https://api.example.com/v1 || :"
		for _, flags := range few(s, 1, [][]string{
			{"--allow", "example.com"},
			nil,
			{"--allow", "http://api.example.com"},
			{"--allow", "POST api.example.com"},
			{"--allow", "api.example.com/v2/**"},
			{"--allow", "*.example.com", "--deny", "api.example.com"},
			{"--allow", "api.example.com", "--deny", "api.example.com/v1"},
		}...) {
			if got := s.with(flags...).shell(fetch); !strings.Contains(got, "room: refused") || mock.Seen() != "" {
				s.Errorf("with %q the room got %q, and the mock saw %q", flags, got, mock.Seen())
			}
		}
		if got := s.with("--allow", "api.example.com").shell(fetch); !strings.HasPrefix(got, "mock saw GET api.example.com /v1") {
			s.Errorf("with a rule: %q", got)
		}
	})
}

func TestPromise4RawTCPGoesOnlyWhereNamed(t *testing.T) {
	each(t, func(s subject) {
		canary := s.echoCanary("tcp", "127.0.0.1:0")
		s = s.with("--allow", "tcp://db.example.com:5432", "--connect-to", "db.example.com:5432="+canary, "--connect-to", "other.example.com:5432="+canary)
		got := s.shell("./probe tcp db.example.com:5432; ./probe tcp other.example.com:5432 || :")
		if !strings.HasPrefix(got, "succeeded\nblocked") {
			s.Errorf("got %q", got)
		}
	})
}

func TestPromise5TheRealValueStaysOutside(t *testing.T) {
	each(t, func(s subject) {
		const value = "made-up-value-4f2c9a71"
		reversed := []byte(value)
		slices.Reverse(reversed)
		s.Env = append(s.Env, "KEY="+value)
		mock := s.Mock(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, "you sent", r.Header.Get("Authorization"))
		}))
		s = s.with("--secret", "KEY@GET api.example.com/v1/**", "--allow", "api.example.com", "--allow", "other.example.com",
			"--connect-to", "api.example.com:443="+mock.Addr, "--connect-to", "other.example.com:443="+mock.Addr)
		s.wall("search", string(reversed))

		s.shell("./probe get https://api.example.com/v2/off-route; ./probe get https://other.example.com/v1/x")
		if seen := mock.Seen(); strings.Contains(seen, value) || strings.Count(seen, "Authorization") != 1 {
			s.Errorf("off its route, the mock saw\n%s", seen)
		}
		answer := s.shell("./probe get https://api.example.com/v1/x")
		if !strings.Contains(mock.Seen(), "Authorization: Bearer "+value) || !strings.Contains(answer, "you sent Bearer ***") {
			s.Errorf("on its route, the room got %q and the mock saw\n%s", answer, mock.Seen())
		}

		_ = filepath.Walk(filepath.Join(s.Home, ".local"), func(path string, _ os.FileInfo, _ error) error {
			if holds(path, value) {
				s.Errorf("%s holds the value", path)
			}
			return nil
		})
	})
}

// holds skips a file's holes, which are most of a machine's disk, and the image under that, which was sealed long before.
func holds(path, value string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	info, _ := file.Stat()
	for start, end := int64(0), int64(0); end < info.Size() && info.ModTime().Unix() != 1e9; {
		start, end = safefs.NextData(file, end, info.Size())
		if data, _ := io.ReadAll(io.NewSectionReader(file, start, end-start)); bytes.Contains(data, []byte(value)) {
			return true
		}
	}
	return false
}

func TestPromise8AFloodOfConnectionsMeetsALimit(t *testing.T) {
	// The limit is the gate's. Under gVisor, flooding takes longer than the gate waits for a request.
	where(t, func(boundary string, _ bool) bool { return boundary == "process" }, func(s subject) {
		cmd := s.Command(s.inRoom("./probe", "flood", "api.example.com:80")...)
		stdin, _ := cmd.StdinPipe()
		stdout, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			s.Fatal(err)
		}
		defer func() { _, _ = stdin.Close(), cmd.Wait() }()
		var open, peakKiB int
		_, _ = fmt.Fscan(stdout, &open)
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		if _, err := fmt.Sscan(peak, &peakKiB); err != nil || open < 1000 || open > 1100 || peakKiB > 256<<10 {
			s.Errorf("%d connections stayed open, and the host held %d MiB (%v)", open, peakKiB>>10, err)
		}
		s.Logf("%d connections stayed open, and the host held %d MiB", open, peakKiB>>10)
	})
}
