package engine

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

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
