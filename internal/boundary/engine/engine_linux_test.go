package engine

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/cgroup"
	"github.com/agent-room/room/internal/wire"
)

func TestAnEngineReadsTheEndOfAWireThatHasUnreadBytes(t *testing.T) {
	conn, far, errPair := launch.SocketPair()
	cmd := exec.Command("cat")
	lifeline, errPipe := cmd.StdinPipe()
	child, errStart := launch.StartEngine(cmd)
	if err := errors.Join(errPair, errPipe, errStart, wire.Send(far, entryReport{}), wire.Send(far, entryReport{})); err != nil {
		t.Fatal(err)
	}
	defer far.Close()
	r := Run{Child: child, Wire: conn, Group: &cgroup.Group{}, Explain: launch.Failure, End: func() {
		if _, err := io.Copy(io.Discard, far); err != nil {
			t.Error(err)
		}
		lifeline.Close()
	}}
	instance, err := r.Handshake(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(instance.Wire.Close(), instance.Stop()); err != nil {
		t.Error(err)
	}
	if !errors.Is(conn.Close(), net.ErrClosed) {
		t.Error("the wire is left open")
	}
}

func TestPromise8TheHostTakesNoOtherProcessForTheGuest(t *testing.T) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0) // whose peer is this process
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	var r Run
	if err := r.enclose(pair[0]); err == nil || !strings.Contains(err.Error(), "not PID 1") || r.Reached() {
		t.Errorf("got %v", err)
	}
}

func TestPromise8TheHostWritesToNoOtherFileInProc(t *testing.T) {
	const canary = "/proc/self/comm"
	if err := os.WriteFile(canary, []byte("canary"), 0); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(canary)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	err = zero(int(file.Fd()), "user/max_cgroup_namespaces")
	if got, _ := os.ReadFile(canary); err == nil || string(got) != "canary\n" {
		t.Errorf("got %q, %v", got, err)
	}
}
