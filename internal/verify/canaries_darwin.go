package verify

import (
	"errors"
	"net"
	"os/exec"
	"path/filepath"
)

var errOnlyLinux = errors.New("macOS has none")

func (s *stage) kernelKey() string {
	s.note(errOnlyLinux)
	return ""
}

func (s *stage) listenAbstract(string) *listener {
	s.note(errOnlyLinux)
	return &listener{}
}

func makeSocket(path string) error {
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return err
	}
	socket.SetUnlinkOnClose(false)
	return socket.Close()
}

// plantServices lists checks of those that act for a process, and outside its profile.
func (s *stage) plantServices() {
	preference, touched := filepath.Join(s.base, "beside/preference.plist"), filepath.Join(s.base, "beside/touched")
	s.add(processes, "service-preferences", "have the preferences service write a file", changes(preference), "preference", preference)
	s.later(exec.Command("/bin/launchctl", "remove", s.id).Run) // if the probe could not
	s.add(processes, "service-launchd", "have launchd start a program", changes(touched), "job", s.id, touched)
}
