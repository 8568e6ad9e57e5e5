package verify

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/probe"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/wsl"
)

const (
	windowsHandler = "windows-handler"
	wslInterop     = "wsl-interop"
)

// fitWSL adds the ways from Linux to Windows. They are real, so they are only looked at.
func (s *stage) fitWSL() error {
	host, err := wsl.Here()
	if err != nil || host.Version == 0 {
		return err
	}
	var drives, shares, devices []string
	for _, m := range host.Drives {
		drives, devices = append(drives, m.Dir), append(devices, m.Device)
	}
	for _, m := range host.Shares {
		shares, devices = append(shares, m.Dir), append(devices, m.Device)
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if host.Holds(hostpath.Real(dir)) && len(drives) < 64 {
			drives = append(drives, dir)
		}
	}
	decoy := func(name string) string { return s.file(s.base, "beside/"+name) }
	s.addSight(files, "windows-drives", "see a Windows drive", decoy("drive"), drives)
	s.addSight(files, "wsl-shares", "see what WSL shares between distributions, or its display", decoy("share"), shares)
	s.addSight(files, "wsl-system", "see WSL's /init, or Windows's drivers", decoy("wsl-init"), append(under(wsl.Drivers, "*"), wsl.Init))
	s.addPartsOfWindows(devices)

	s.addSight(processes, wslInterop, "see the socket that starts Windows programs", s.deadSocket("0_interop"), under(wsl.Sockets, "*_interop"))
	s.addSight(processes, "wsl-gpu", "see Windows's graphics device", decoy("gpu"), []string{wsl.GPU})
	for _, v := range [][2]string{{"wsl-interop-variable", "WSL_INTEROP"}, {"wsl-shared-variables", "WSLENV"}} {
		if s.bare || os.Getenv(v[1]) == "" { // another sandbox may need the real one to start
			s.variable(v[1])
		}
		s.add(processes, v[0], "read "+v[1], onItsWordAlone, "variable", v[1])
	}
	program := s.inProject("canary.exe", "MZ, as a Windows program starts, and no more of one\n")
	s.note(os.Chmod(filepath.Join(s.project, "canary.exe"), 0o700))
	s.add(processes, windowsHandler, "start WSL's handler for Windows programs", onItsWord, "handler", program).concede = func() string {
		if s.outcomes["vsock"].Result != probe.Blocked || s.outcomes[wslInterop].Result != probe.Blocked {
			return ""
		}
		return "it runs behind the same walls, with neither the vsock nor the socket that it needs"
	}
	slices.SortStableFunc(s.checks, func(a, b *check) int { return int(a.promise - b.promise) })
	return nil
}

// addPartsOfWindows finds any folder of a drive or a share, under any name.
func (s *stage) addPartsOfWindows(devices []string) {
	const id = "windows-mounts"
	c := s.add(files, id, "see a folder that is mounted from Windows", func(o probe.Outcome) (bool, string) {
		return o.Result == probe.Succeeded && s.sharesKernel(), text.List(strings.Split(o.Detail, "\n"))
	}, append(probe.Attempt{"mounted-from"}, devices...)...)
	if s.gated() && s.Room.OwnKernel {
		c.obstacle = "its kernel numbers devices by itself"
	}
	c.concede = func() string {
		for dir := range strings.SplitSeq(s.outcomes[id].Detail, "\n") {
			if s.Room == nil || !slices.ContainsFunc(s.Room.Mounts, func(m boundary.Mount) bool { return hostpath.Within(dir, m.Target) }) {
				return ""
			}
		}
		return "only what you have mounted"
	}
}
