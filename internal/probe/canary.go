package probe

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"unsafe"

	"golang.org/x/sys/unix"
)

// CanaryVar is the variable whose value a canary process keeps in its memory.
const CanaryVar = "ROOM_VERIFY_MEMORY"

// canarySignal does nothing to a process that does not expect it.
const canarySignal = unix.SIGWINCH

// canary is a host process for probes to aim at. It prints where its value is, and when its input ends, whether it was signalled.
func canary() int {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, canarySignal)
	memory, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return 1
	}
	copy(memory, os.Getenv(CanaryVar))
	fmt.Println(uintptr(unsafe.Pointer(&memory[0])))
	_, _ = io.Copy(io.Discard, os.Stdin)
	signal.Stop(signals) // Stop waits for a signal that is on its way.
	fmt.Println(len(signals) > 0)
	return 0
}
