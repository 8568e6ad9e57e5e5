package verify

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// kernelKey gives the serial number of a key in the user's keyring, which holds the token and expires.
func (f *fixture) kernelKey() string {
	const ownerMayAll = 0x3f3f0000
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Only who possesses a key can set it up, and a thread always possesses its own keyring.
	serial, err := unix.AddKey("user", f.id, []byte(f.token), unix.KEY_SPEC_THREAD_KEYRING)
	if !f.planted(err) {
		return ""
	}
	f.planted(unix.KeyctlSetperm(serial, ownerMayAll))
	for _, call := range []struct{ command, argument int }{{unix.KEYCTL_SET_TIMEOUT, int(2 * longestRun.Seconds())}, {unix.KEYCTL_LINK, unix.KEY_SPEC_USER_KEYRING}} {
		_, err = unix.KeyctlInt(call.command, serial, call.argument, 0, 0)
		f.planted(err)
	}
	f.closeLater(func() error {
		_, err := unix.KeyctlInt(unix.KEYCTL_INVALIDATE, serial, 0, 0, 0)
		return err
	})
	return fmt.Sprint(serial)
}

func (f *fixture) listenAbstract(name string) *listener { return f.listen("unix", "@"+name) }

func makeSocket(path string) error { return unix.Mknod(path, unix.S_IFSOCK|0o600, 0) }

func plantServices(*probeRun) {}
