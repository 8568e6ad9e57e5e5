package lab

import (
	"cmp"
	"io"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/probe"
)

// A Screen is a terminal with a program in it.
type Screen struct {
	t      testing.TB
	Master *os.File

	mu     sync.Mutex
	output []byte
	seen   int
}

// Screen starts a command on a terminal of 24 rows and 80 columns.
func (u *User) Screen(cmd *exec.Cmd) *Screen {
	u.t.Helper()
	master, terminal, err := probe.OpenTerminal()
	if err != nil {
		u.t.Fatal(err)
	}
	defer terminal.Close()
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	cmd.Stdin, cmd.Stdout, cmd.Stderr = cmp.Or(cmd.Stdin, io.Reader(terminal)), cmp.Or(cmd.Stdout, io.Writer(terminal)), cmp.Or(cmd.Stderr, io.Writer(terminal))
	if err := cmp.Or(pty.Setsize(master, &pty.Winsize{Rows: 24, Cols: 80}), cmd.Start()); err != nil {
		u.t.Fatal(err)
	}
	s := &Screen{t: u.t, Master: master}
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, err := master.Read(buffer)
			s.mu.Lock()
			s.output = append(s.output, buffer[:n]...)
			s.mu.Unlock()
			if err != nil {
				return
			}
		}
	}()
	u.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		master.Close()
		if u.t.Failed() {
			u.t.Logf("the screen:\n%q", s.Output())
		}
	})
	return s
}

// Type sends keys.
func (s *Screen) Type(keys string) {
	s.t.Helper()
	if _, err := s.Master.WriteString(keys); err != nil {
		s.t.Fatal(err)
	}
}

// Expect waits for a pattern after the last match, and returns what came up to its end.
func (s *Screen) Expect(pattern string) (upTo string) {
	s.t.Helper()
	re := regexp.MustCompile(pattern)
	Eventually(s.t, pattern, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		match := re.FindIndex(s.output[s.seen:])
		if match != nil {
			upTo = string(s.output[s.seen : s.seen+match[1]])
			s.seen += match[1]
		}
		return match != nil
	})
	return upTo
}

// Output is all that has been shown.
func (s *Screen) Output() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.output)
}

// Modes reads the terminal's settings.
func (s *Screen) Modes() unix.Termios {
	s.t.Helper()
	modes, err := unix.IoctlGetTermios(int(s.Master.Fd()), posix.GetModes)
	if err != nil {
		s.t.Fatal(err)
	}
	return *modes
}
