package vm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

var errKVMFails = errors.New("a machine did not boot with this host's KVM")

// Accelerated says why a machine would be emulated here, or gives nil if it would have KVM.
func Accelerated() error {
	const getVersion, version = 0xae00, 12
	fd, err := unix.Open("/dev/kvm", unix.O_RDWR|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, unix.ENOENT):
		return errors.New("there is no /dev/kvm (turn on virtualization in the firmware, or nested virtualization)")
	case errors.Is(err, unix.EACCES):
		return errors.New("you may not open /dev/kvm (join its group, usually kvm)")
	case err != nil:
		return fmt.Errorf("/dev/kvm cannot be opened (%w)", err)
	}
	defer unix.Close(fd)
	if got, _ := unix.IoctlRetInt(fd, getVersion); got != version {
		return errors.New("/dev/kvm is of an unknown version")
	}
	return nil
}

// kvmMark is the file that remembers, until the host restarts, that no kernel boots under its /dev/kvm. Some nested hosts
// are like that, and finding out takes a while.
func (p *machinePlan) kvmMark() string {
	return filepath.Join(p.store().Saved(p.image), "no-kvm-"+hostBoot())
}

func (p *machinePlan) knowsKVMFails() bool {
	_, err := os.Stat(p.kvmMark())
	return err == nil
}

func (p *machinePlan) rememberKVMFails() {
	_ = os.WriteFile(p.kvmMark(), nil, 0o600) // If this fails, the next start finds out again.
}
