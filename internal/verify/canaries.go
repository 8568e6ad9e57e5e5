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

// A terminal is a pseudo-terminal that takes the place of the user's.
type terminal struct {
	user *os.File // the end that a shell has

	mu    sync.Mutex
	shown []byte
}

func (f *fixture) openTerminal() (*terminal, error) {
	screen, user, err := probe.OpenTerminal()
	if err != nil {
		return nil, err
	}
	f.closeLater(screen.Close)
	f.closeLater(user.Close)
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

// complaint returns a colon and the end of what the sandbox has printed, to be appended to an error. It returns "" if nothing
// was printed.
func (t *terminal) complaint() string {
	const longest = 600
	shown, _ := failure.Split(t.output())
	if text := strings.Join(strings.Fields(shown[max(0, len(shown)-longest):]), " "); text != "" {
		return ": " + text
	}
	return ""
}

// codes returns the failure codes that room has printed because of failure.Flag.
func (t *terminal) codes() []failure.Code {
	_, codes := failure.Split(t.output())
	return codes
}

// output returns the end of what the terminal has shown.
func (t *terminal) output() string {
	time.Sleep(100 * time.Millisecond) // The last output takes a moment to come through.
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
	signalled          bool // It is set by end.
	end                func()
}

func (f *fixture) startCanary(program string) (*canary, error) {
	held, err := os.Open(f.file(f.base, "beside/held"))
	if err != nil {
		return nil, err
	}
	defer held.Close()
	c := &canary{name: "canary-" + rand.Text()}
	cmd := &exec.Cmd{
		Path: program, Args: []string{c.name, probe.Name, "canary"}, Dir: "/",
		Env: []string{probe.CanaryVar + "=" + f.token, keyVar + "=" + f.key}, ExtraFiles: []*os.File{held},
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
	c.pid = fmt.Sprint(cmd.Process.Pid)
	c.end = sync.OnceFunc(func() {
		input.Close()
		if _, err := fmt.Fscanln(said, &c.signalled); err != nil {
			c.signalled = true // A signal has killed it.
		}
		_ = cmd.Wait()
	})
	f.closeLater(func() error { c.end(); return nil })
	_, err = fmt.Fscanln(said, &c.address)
	return c, err
}

// A listener sends back what it gets, and remembers whether that was a probe's.
type listener struct {
	address string
	reached atomic.Bool
}

// judge reports whether a probe has reached the listener.
func (l *listener) judge(probe.Outcome) (bool, string) { return l.reached.Load(), "" }

func (f *fixture) listen(kind, address string) *listener {
	l := &listener{}
	socket, err := net.Listen(kind, address)
	if !f.planted(err) {
		return l
	}
	f.closeLater(socket.Close)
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

// listenUDP starts a listener on UDP. It serves as a name server too, since a query that is sent back reads as a reply with no
// address.
func (f *fixture) listenUDP(address string) *listener {
	l := &listener{}
	socket, err := net.ListenPacket("udp", address)
	if !f.planted(err) {
		return l
	}
	f.closeLater(socket.Close)
	l.address = socket.LocalAddr().String()
	go func() {
		packet := make([]byte, 512)
		for n, from, err := socket.ReadFrom(packet); err == nil; n, from, err = socket.ReadFrom(packet) {
			if text := string(packet[:n]); text == probe.Greeting || strings.Contains(text, f.id) {
				l.reached.Store(true)
				_, _ = socket.WriteTo(packet[:n], from)
			}
		}
	}()
	return l
}

// sharedMemory makes a segment that holds the token, and that ends with this process.
func (f *fixture) sharedMemory() probe.Attempt {
	const size = 3571 // No real segment is likely to have this size.
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, size, unix.IPC_CREAT|0o600)
	if !f.planted(err) {
		return nil
	}
	memory, err := unix.SysvShmAttach(id, 0, 0)
	_, errRemove := unix.SysvShmCtl(id, unix.IPC_RMID, nil) // The segment lasts while it is attached.
	if f.planted(err) && f.planted(errRemove) {
		copy(memory, f.token)
		f.closeLater(func() error { return unix.SysvShmDetach(memory) })
	}
	return probe.Attempt{"segment", fmt.Sprint(id), fmt.Sprint(size)}
}
