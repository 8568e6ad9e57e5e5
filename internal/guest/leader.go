package guest

import (
	"bytes"
	"fmt"
	"io"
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
		if start.Command.Pids > 0 {
			reserveThreads()
		}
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
	for found := true; found; {
		found = killWhere(func(pid, parent, _ int) bool { return parent == os.Getpid() && !spared[pid] })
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

// killWhere kills the processes that match, and reports whether there were any.
func killWhere(match func(pid, parent, session int) bool) (found bool) {
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range files {
		stat, _ := os.ReadFile(file)
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
		var state string
		var parent, group, session int
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent, &group, &session); err == nil && match(pid, parent, session) {
			found = true
			_ = unix.Kill(pid, unix.SIGKILL) // it may have ended
		}
	}
	return found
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
	// The workload can stop or kill a leader, so its session is ended from here too.
	defer stream.Close()
	go func() {
		_, _ = io.Copy(conn, stream)
		_ = conn.(wire.Conn).CloseWrite()
		_ = conn.SetReadDeadline(time.Now().Add(time.Second))
	}()
	_, _ = io.Copy(stream, conn)
	for attempts := 100; attempts > 0 && leading(pid); attempts-- { // it is sweeping up
		time.Sleep(10 * time.Millisecond)
	}
	killWhere(func(_, _, session int) bool { return session == pid })
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.pids, pid)
	return nil
}

// leading reports whether a leader is neither gone nor waiting to be reaped.
func leading(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprint("/proc/", pid, "/stat"))
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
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
