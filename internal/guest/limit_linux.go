//go:build !asmac

package guest

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// limitProcesses applies --pids to the guest itself, so that no process which the workload can reach is ever without the
// limit.
func limitProcesses(pids int) error {
	if pids == 0 {
		return nil
	}
	reserveThreads()
	if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: uint64(pids), Max: uint64(pids)}); err != nil && !errors.Is(err, unix.EPERM) { // EPERM means that the limit is lower already.
		return fmt.Errorf("cannot limit processes: %w; drop --pids", err)
	}
	return nil
}

// reserveThreads makes Go's runtime start its threads now. In a room that is at its limit, it would crash for want of one.
func reserveThreads() {
	const reserve = 10
	runtime.GOMAXPROCS(2)
	var all, done sync.WaitGroup
	all.Add(reserve)
	for range reserve {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			all.Done()
			all.Wait()
		})
	}
	done.Wait()
}
