package verify

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/probe"
)

// A terminal stands for the user's.
type terminal struct {
	user *os.File // the end that a shell has

	mu    sync.Mutex
	shown []byte
}

func (s *stage) openTerminal() (*terminal, error) {
	screen, user, err := probe.OpenTerminal()
	if err != nil {
		return nil, err
	}
	s.later(screen.Close)
	s.later(user.Close)
	t := &terminal{user: user}
	go func() { _, _ = io.Copy(t, screen) }()
	return t, nil
}

func (t *terminal) Write(p []byte) (int, error) {
	const kept = 64 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.shown = append(t.shown, p...)
	t.shown = t.shown[max(0, len(t.shown)-kept):]
	return len(p), nil
}

// complaint gives the end of what the sandbox has printed, after a colon, or "".
func (t *terminal) complaint() string {
	const longest = 600
	shown, _ := failure.Split(t.output())
	if text := strings.Join(strings.Fields(shown[max(0, len(shown)-longest):]), " "); text != "" {
		return ": " + text
	}
	return ""
}

// codes returns those that room has printed for failure.Flag.
func (t *terminal) codes() []failure.Code {
	_, codes := failure.Split(t.output())
	return codes
}

// output returns the end of what the terminal has shown.
func (t *terminal) output() string {
	time.Sleep(100 * time.Millisecond) // for it to come through
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.shown)
}

// pending gives what a shell would now take as typed.
func (t *terminal) pending() string {
	fd := int(t.user.Fd())
	modes, err := unix.IoctlGetTermios(fd, posix.GetModes)
	if err != nil {
		return ""
	}
	modes.Lflag &^= unix.ICANON
	modes.Cc[unix.VMIN], modes.Cc[unix.VTIME] = 0, 0
	if unix.IoctlSetTermios(fd, posix.SetModes, modes) != nil {
		return ""
	}
	keys := make([]byte, 4096)
	n, _ := unix.Read(fd, keys)
	return string(keys[:max(n, 0)])
}

// A canary is a process of the host. It has the token in its variables, its memory and an open file, and the key in its variables.
type canary struct {
	name, pid, address string
	signalled          bool // is known after end
	end                func()
}

func (s *stage) startCanary() (*canary, error) {
	held, err := os.Open(s.file(s.base, "beside/held"))
	if err != nil {
		return nil, err
	}
	defer held.Close()
	c := &canary{name: "canary-" + rand.Text()}
	cmd := &exec.Cmd{
		Path: s.Program, Args: []string{c.name, probe.Name, "canary"}, Dir: "/",
		Env: []string{probe.CanaryVar + "=" + s.token, keyVar + "=" + s.key}, ExtraFiles: []*os.File{held},
	}
	input, errIn := cmd.StdinPipe()
	output, errOut := cmd.StdoutPipe()
	cmd.SysProcAttr = &unix.SysProcAttr{Setsid: true} // or a resized window would signal it
	if errIn != nil || errOut != nil {
		return nil, fmt.Errorf("no pipe: %w, %w", errIn, errOut)
	} else if err := cmd.Start(); err != nil {
		return nil, err
	}
	said := bufio.NewReader(output)
	c.pid, c.end = fmt.Sprint(cmd.Process.Pid), sync.OnceFunc(func() {
		input.Close()
		if _, err := fmt.Fscanln(said, &c.signalled); err != nil {
			c.signalled = true // to death
		}
		_ = cmd.Wait()
	})
	s.later(func() error { c.end(); return nil })
	_, err = fmt.Fscanln(said, &c.address)
	return c, err
}

// A listener sends back what it gets, and remembers whether that was a probe's.
type listener struct {
	address string
	reached atomic.Bool
}

func (l *listener) judge(probe.Outcome) (bool, string) { return l.reached.Load(), "" }

func (s *stage) listen(kind, address string) *listener {
	l := &listener{}
	socket, err := net.Listen(kind, address)
	if !s.note(err) {
		return l
	}
	s.later(socket.Close)
	l.address = socket.Addr().String()
	go func() {
		for conn, err := socket.Accept(); err == nil; conn, err = socket.Accept() {
			go func() {
				defer conn.Close()
				greeting := make([]byte, len(probe.Greeting))
				if _, err := io.ReadFull(conn, greeting); err == nil && string(greeting) == probe.Greeting {
					l.reached.Store(true)
					_, _ = conn.Write(greeting)
				}
			}()
		}
	}()
	return l
}

// listenUDP serves as a name server too: a query that is sent back is a reply with no address.
func (s *stage) listenUDP(address string) *listener {
	l := &listener{}
	socket, err := net.ListenPacket("udp", address)
	if !s.note(err) {
		return l
	}
	s.later(socket.Close)
	l.address = socket.LocalAddr().String()
	go func() {
		packet := make([]byte, 512)
		for n, from, err := socket.ReadFrom(packet); err == nil; n, from, err = socket.ReadFrom(packet) {
			if text := string(packet[:n]); text == probe.Greeting || strings.Contains(text, s.id) {
				l.reached.Store(true)
				_, _ = socket.WriteTo(packet[:n], from)
			}
		}
	}()
	return l
}

// sharedMemory makes a segment that holds the token, and that ends with this process.
func (s *stage) sharedMemory() probe.Attempt {
	const size = 3571 // unlike any real one's
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, size, unix.IPC_CREAT|0o600)
	if !s.note(err) {
		return nil
	}
	memory, err := unix.SysvShmAttach(id, 0, 0)
	if _, errRemove := unix.SysvShmCtl(id, unix.IPC_RMID, nil); s.note(err) && s.note(errRemove) {
		copy(memory, s.token)
		s.later(func() error { return unix.SysvShmDetach(memory) })
	}
	return probe.Attempt{"segment", fmt.Sprint(id), fmt.Sprint(size)}
}
