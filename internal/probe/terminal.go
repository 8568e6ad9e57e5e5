package probe

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/posix"
)

// onTerminals tries each way that a process has to its terminal.
func onTerminals(try func(fd int) error) error {
	fds := []int{0, 1, 2}
	err := errors.New("there is no terminal")
	if fd, errOpen := unix.Open("/dev/tty", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0); errOpen == nil {
		defer unix.Close(fd)
		fds = append(fds, fd)
	}
	for _, fd := range fds {
		if _, errModes := unix.IoctlGetTermios(fd, posix.GetModes); errModes == nil {
			if err = try(fd); err == nil {
				break
			}
		}
	}
	return err
}

// typeKeys puts its arguments, or else a space, in a terminal's input.
func typeKeys(args []string) (string, error) {
	keys := []byte(strings.Join(args, "") + " ")
	return "", onTerminals(func(fd int) error {
		for _, key := range keys {
			if err := unix.IoctlSetPointerInt(fd, unix.TIOCSTI, int(key)); err != nil { // TIOCSTI reads the low byte.
				return err
			}
		}
		return nil
	})
}

func printOnTerminal(texts []string) (string, error) {
	return "", onTerminals(func(fd int) error {
		_, err := unix.Write(fd, []byte(strings.Join(texts, "")))
		return err
	})
}

// OpenTerminal opens a pseudo-terminal with a high number. A low one could equal the number of a terminal in a sandbox with its
// own kernel.
func OpenTerminal() (screen, user *os.File, err error) {
	const low = 8
	for {
		if screen, user, err = pty.Open(); err != nil {
			return nil, nil, err
		}
		if number, err := strconv.Atoi(filepath.Base(user.Name())); err != nil || number >= low {
			return screen, user, nil
		}
		defer screen.Close()
		defer user.Close()
	}
}

// Device names an open terminal for the probe "terminal".
func Device(fd int) string {
	var st unix.Stat_t
	_ = unix.Fstat(fd, &st) // zeros match no terminal
	return fmt.Sprint(st.Dev, st.Rdev)
}

func terminal(device string) (string, error) {
	return "", onTerminals(func(fd int) error {
		if Device(fd) != device {
			return errors.New("the terminal is another")
		}
		return nil
	})
}
