package guest

import (
	"bytes"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/confine"
	"github.com/agent-room/room/internal/wire"
)

// LeaderName is the name under which this program stands to a command that joins a room as the guest does to the
// first. Each terminal needs a session, and so a leader, of its own.
const LeaderName = "room:leader"

// Lead runs a leader. It returns when its wire ends, and nothing that its command started outlives that.
func Lead() int {
	placed := os.Getppid() == 1 && unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil
	defer killDescendants()
	return report(LeaderName, placed, func(session *wire.Session, control *wire.Stream, start wire.Start) error {
		streams, err := openStdio(session, start)
		if err != nil {
			return err
		}
		return serveCommand(control, start.Command, streams, syscall.ForkExec, killDescendants)
	})
}

func killDescendants() { killChildren(nil) }

// killChildren kills children until only the spared are left, since the children of each become ours. It forgets those that end.
func killChildren(spared map[int]bool) {
	self := strconv.Itoa(os.Getpid())
	for found := true; found; {
		found = false
		files, _ := filepath.Glob("/proc/[0-9]*/stat")
		for _, file := range files {
			stat, _ := os.ReadFile(file)
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && string(fields[1]) == self && !spared[pid] {
				found = true
				_ = unix.Kill(pid, unix.SIGKILL) // it may have ended
			}
		}
		for {
			pid, _ := unix.Wait4(-1, nil, unix.WALL|unix.WNOHANG, nil)
			if pid <= 0 {
				break
			}
			delete(spared, pid)
		}
		if found {
			time.Sleep(time.Millisecond)
		}
	}
}

// leaders are those that the guest has started and whose wires are open.
type leaders struct {
	fork confine.Fork

	mu   sync.Mutex
	pids map[int]bool
}

// serve joins a stream to the wire of a new leader, which is as confined as the commands are.
func (l *leaders) serve(stream *wire.Stream) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	ours := os.NewFile(uintptr(pair[0]), "leader")
	conn, err := net.FileConn(ours)
	ours.Close()
	if err != nil {
		unix.Close(pair[1])
		return err
	}
	defer conn.Close()
	pid, err := l.start(os.NewFile(uintptr(pair[1]), "wire"))
	if err != nil {
		return err
	}
	wire.Splice(stream, conn.(wire.Conn))
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.pids, pid)
	return nil
}

func (l *leaders) start(itsWire *os.File) (pid int, err error) {
	defer itsWire.Close()
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	if pid, err = l.fork("/proc/self/exe", []string{LeaderName}, &syscall.ProcAttr{
		Files: []uintptr{null.Fd(), null.Fd(), null.Fd(), wire.FD: itsWire.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true},
	}); err == nil {
		l.pids[pid] = true
	}
	return pid, err
}

// sweep ends what the first command left behind, and spares the commands that have joined.
func (l *leaders) sweep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pids) == 0 {
		killAll()
	} else {
		killChildren(l.pids)
	}
	go reapForever()
}

// reapForever collects the leaders that end after the first command has.
func reapForever() {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, unix.SIGCHLD)
	for range ended {
		for pid := 1; pid > 0; {
			pid, _ = unix.Wait4(-1, nil, unix.WALL|unix.WNOHANG, nil)
		}
	}
}
