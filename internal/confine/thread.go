// Package confine restricts the workload. One thread of the guest takes on no_new_privs, Landlock and seccomp, and does
// nothing but fork, so every command is confined from birth and all share one Landlock domain: in domains of their
// own they could not signal each other.
package confine

import (
	"fmt"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/wire"
)

const usualSlack = 50_000 // nanoseconds, as Linux gives its first process

// A Thread is an operating system thread that has been confined, and from which the room's commands are forked.
type Thread struct{ jobs chan<- func() }

// NewThread confines a new thread as the command asks. That cannot be undone.
func NewThread(command wire.Command) (*Thread, error) {
	jobs := make(chan func())
	confined := make(chan error)
	var serve func()
	serve = func() {
		runtime.LockOSThread()              // It is never unlocked, so nothing else runs on the thread and the runtime clones no thread from it.
		if unix.Gettid() == unix.Getpid() { // Landlock judges a signal to the guest by the main thread, so that one stays unconfined.
			go serve()
			select {}
		}
		if command.OwnKernel { // In a machine, the guest's own timers may have been given more slack.
			_ = unix.Prctl(unix.PR_SET_TIMERSLACK, usualSlack, 0, 0, 0) // Not every kernel has this setting.
		}
		err := Restrict(command)
		confined <- err
		if err != nil {
			return
		}
		for job := range jobs {
			job()
		}
	}
	go serve()
	if err := <-confined; err != nil {
		return nil, err
	}
	return &Thread{jobs}, nil
}

func (t *Thread) do(job func()) {
	done := make(chan struct{})
	t.jobs <- func() {
		defer close(done)
		job()
	}
	<-done
}

// ForkExec calls syscall.ForkExec on the confined thread.
func (t *Thread) ForkExec(program string, argv []string, attr *syscall.ProcAttr) (pid int, err error) {
	t.do(func() { pid, err = syscall.ForkExec(program, argv, attr) })
	return pid, err
}

// HoldRenames intercepts the renames of all that the thread starts from now on. It fails under gVisor, and where a sandbox
// around the room has a seccomp listener of its own.
func (t *Thread) HoldRenames() (renames *Renames, err error) {
	t.do(func() { renames, err = holdRenames() })
	return renames, err
}

// Restrict confines the calling thread, which has to be locked, and what it goes on to execute.
func Restrict(command wire.Command) error {
	if command.Root {
		return nil
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return layerError("no_new_privs", err)
	}
	if err := applyLandlock(command); err != nil {
		return failure.Mark(layerError("Landlock", err), failure.NoLandlock)
	}
	if err := applySeccomp(command.Nested); err != nil {
		return layerError("seccomp", err)
	}
	return nil
}

func layerError(layer string, err error) error {
	return fmt.Errorf("cannot apply %s: %w; a room does not start without it: use Linux 5.19 or later with %[1]s enabled, outside any sandbox that blocks it", layer, err)
}
