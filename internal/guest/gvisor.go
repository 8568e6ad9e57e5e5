package guest

import (
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/posix"
)

// GVisor's terminals differ from Linux's: a new size signals nobody, and the keys that signal do so in raw mode too, and
// are also read as text. The guest makes up for that on the terminals that it opens.

var underGVisor = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/sentry-meminfo")
	return err == nil
})

var signalKeys = map[int]unix.Signal{unix.VINTR: unix.SIGINT, unix.VSUSP: unix.SIGTSTP, unix.VQUIT: unix.SIGQUIT}

// A keyboard writes keys to a terminal of gVisor's, and handles the keys that send signals as Linux would.
type keyboard struct{ *stdio }

func (k keyboard) Write(keys []byte) (n int, err error) {
	fd := int(k.master.Fd())
	for n < len(keys) && err == nil {
		var modes *unix.Termios
		if modes, err = unix.IoctlGetTermios(fd, posix.GetModes); err != nil {
			break
		}
		plain := *modes
		signals := map[byte]unix.Signal{}
		for index, signal := range signalKeys {
			if key := modes.Cc[index]; key != 0 { // Zero means that the key is turned off.
				signals[key] = signal
				plain.Cc[index] = 0
			}
		}
		switch text := slices.IndexFunc(keys[n:], func(key byte) bool { return signals[key] != 0 }); {
		case text < 0:
			_, err = k.master.Write(keys[n:])
			n = len(keys)
		case text > 0:
			_, err = k.master.Write(keys[n : n+text])
			n += text
		case modes.Lflag&unix.ISIG != 0:
			k.signalForeground(signals[keys[n]])
			n++
		default:
			_ = unix.IoctlSetTermios(fd, posix.SetModes, &plain)
			_, err = k.master.Write(keys[n : n+1])
			if now, _ := unix.IoctlGetTermios(fd, posix.GetModes); now != nil && *now == plain { // Otherwise the command has set other modes since.
				_ = unix.IoctlSetTermios(fd, posix.SetModes, modes)
			}
			n++
		}
	}
	return n, err
}

func (s *stdio) signalForeground(signal unix.Signal) {
	if group, err := unix.IoctlGetInt(int(s.tty.Fd()), unix.TIOCGPGRP); err == nil && group != unix.Getpgrp() && group > 1 {
		_ = unix.Kill(-group, signal) // The process may have ended already.
	}
}
