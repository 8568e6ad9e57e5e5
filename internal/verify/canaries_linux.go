package verify

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// kernelKey gives the serial number of a key in the user's keyring, which holds the token and expires.
func (s *stage) kernelKey() string {
	const ownerMayAll = 0x3f3f0000
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Only who possesses a key can set it up, and a thread always possesses its own keyring.
	serial, err := unix.AddKey("user", s.id, []byte(s.token), unix.KEY_SPEC_THREAD_KEYRING)
	if !s.note(err) {
		return ""
	}
	s.note(unix.KeyctlSetperm(serial, ownerMayAll))
	for _, call := range [][2]int{{unix.KEYCTL_SET_TIMEOUT, int(2 * longestRun.Seconds())}, {unix.KEYCTL_LINK, unix.KEY_SPEC_USER_KEYRING}} {
		_, err = unix.KeyctlInt(call[0], serial, call[1], 0, 0)
		s.note(err)
	}
	s.later(func() error {
		_, err := unix.KeyctlInt(unix.KEYCTL_INVALIDATE, serial, 0, 0, 0)
		return err
	})
	return fmt.Sprint(serial)
}

func (s *stage) listenAbstract(name string) *listener { return s.listen("unix", "@"+name) }

func makeSocket(path string) error { return unix.Mknod(path, unix.S_IFSOCK|0o600, 0) }

func (*stage) plantServices() {}
