// Command halt is a trivial init. It restarts its machine, which ends a QEMU that was told -no-reboot.
package main

import (
	"os"
	"syscall"
)

func main() {
	if os.Getpid() == 1 {
		_ = syscall.Reboot(syscall.LINUX_REBOOT_CMD_RESTART)
	}
}
