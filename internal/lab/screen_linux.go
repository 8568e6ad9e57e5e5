package lab

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Hangup closes the terminal, as closing its window does.
func (s *Screen) Hangup() {
	// Close would wait for the read that is under way, so another file takes the descriptor's place, and a signal ends that read.
	null, err := os.Open(os.DevNull)
	if err != nil {
		s.t.Fatal(err)
	}
	defer null.Close()
	_ = unix.Dup3(int(null.Fd()), int(s.Master.Fd()), unix.O_CLOEXEC)
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		_ = unix.Tgkill(os.Getpid(), id, unix.SIGURG)
	}
}
