package vm

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/lab"
)

// savingMonitor answers as QEMU does. Told to migrate, it gives the answer of migrate, which has the descriptor.
func savingMonitor(t *testing.T, migrate func(fd int) string) *qmp {
	t.Helper()
	ours, file, err := launch.SocketPair()
	if err != nil {
		t.Fatal(err)
	}
	theirs, err := net.FileConn(file)
	if file.Close(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = ours.Close(), theirs.Close() })
	go func() {
		line, control, given := make([]byte, 1024), make([]byte, 64), []int{}
		for {
			n, controlled, _, _, err := theirs.(*net.UnixConn).ReadMsgUnix(line, control)
			if err != nil {
				return
			}
			if messages, _ := unix.ParseSocketControlMessage(control[:controlled]); len(messages) > 0 {
				given, _ = unix.ParseUnixRights(&messages[0])
			}
			answer := `{"return": {"status": "completed"}}`
			if bytes.Contains(line[:n], []byte(`"migrate"`)) {
				answer = migrate(given[0])
			}
			_, _ = io.WriteString(theirs, answer+"\n")
		}
	}()
	return newQMP(ours)
}

func TestAMonitorThatWillNotSaveHoldsNoStartUp(t *testing.T) {
	q := savingMonitor(t, func(fd int) string {
		t.Cleanup(func() { unix.Close(fd) })
		return `{"error": {"desc": "blocked"}}`
	})
	defer func(usual time.Duration) { savePatience = usual }(savePatience)
	savePatience = time.Hour
	failed := make(chan error, 1)
	go func() { failed <- writeMachine(io.Discard, q, 1<<20) }()
	lab.Eventually(t, "the save to fail", func() bool { return len(failed) > 0 })
	if err := <-failed; err == nil || !strings.Contains(err.Error(), "blocked") {
		t.Errorf("got %v", err)
	}
}

func TestPromise8AMonitorSavesNoMoreThanItsLimit(t *testing.T) {
	q := savingMonitor(t, func(fd int) string {
		defer unix.Close(fd)
		_, _ = unix.Write(fd, make([]byte, 200))
		return `{"return": {}}`
	})
	var state bytes.Buffer
	if err := writeMachine(&state, q, 100); !errors.Is(err, unix.EFBIG) || state.Len() > 100 {
		t.Errorf("got %d bytes and %v", state.Len(), err)
	}
}
