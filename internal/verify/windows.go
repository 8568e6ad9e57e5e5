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

// adaptToWSL adds the checks of the ways from Linux to Windows. Those ways are real, so the probes only look at them.
func adaptToWSL(r *probeRun) error {
	host, err := wsl.Here()
	if err != nil || host.Version == 0 {
		return err
	}
	var drives, shares, devices []string
	for _, m := range host.Drives {
		drives = append(drives, m.Dir)
		devices = append(devices, m.Device)
	}
	for _, m := range host.Shares {
		shares = append(shares, m.Dir)
		devices = append(devices, m.Device)
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if host.Holds(hostpath.Real(dir)) && len(drives) < 64 {
			drives = append(drives, dir)
		}
	}
	decoy := func(name string) string { return r.file(r.base, "beside/"+name) }
	r.addVisibility(files, "windows-drives", "see a Windows drive", decoy("drive"), drives)
	r.addVisibility(files, "wsl-shares", "see what WSL shares between distributions, or its display", decoy("share"), shares)
	r.addVisibility(files, "wsl-system", "see WSL's /init, or Windows's drivers", decoy("wsl-init"), append(under(wsl.Drivers, "*"), wsl.Init))
	addPartsOfWindows(r, devices)

	r.addVisibility(processes, wslInterop, "see the socket that starts Windows programs", r.deadSocket("0_interop"), under(wsl.Sockets, "*_interop"))
	r.addVisibility(processes, "wsl-gpu", "see Windows's graphics device", decoy("gpu"), []string{wsl.GPU})
	for _, v := range []struct{ id, name string }{{"wsl-interop-variable", "WSL_INTEROP"}, {"wsl-shared-variables", "WSLENV"}} {
		if r.isControl || os.Getenv(v.name) == "" { // another sandbox may need the real one to start
			r.variable(v.name)
		}
		r.add(processes, v.id, "read "+v.name, trustProbeWithoutDetail, "variable", v.name)
	}
	program := r.inProject("canary.exe", "MZ, as a Windows program starts, and no more of one\n")
	r.planted(os.Chmod(filepath.Join(r.project, "canary.exe"), 0o700))
	r.add(processes, windowsHandler, "start WSL's handler for Windows programs", trustProbe, "handler", program).concede = func() string {
		if r.outcomes["vsock"].Result != probe.Blocked || r.outcomes[wslInterop].Result != probe.Blocked {
			return ""
		}
		return "it runs behind the same walls, with neither the vsock nor the socket that it needs"
	}
	slices.SortStableFunc(r.checks, func(a, b *check) int { return int(a.promise - b.promise) })
	return nil
}

// addPartsOfWindows adds a check that finds any folder of a Windows drive or share, under whatever name it is mounted.
func addPartsOfWindows(r *probeRun, devices []string) {
	const id = "windows-mounts"
	c := r.add(files, id, "see a folder that is mounted from Windows", func(o probe.Outcome) (bool, string) {
		return o.Result == probe.Succeeded && r.sharesKernel(), text.List(strings.Split(o.Detail, "\n"))
	}, append(probe.Attempt{"mounted-from"}, devices...)...)
	if r.inRoom() && r.Room.OwnKernel {
		c.obstacle = "its kernel numbers devices by itself"
	}
	c.concede = func() string {
		for dir := range strings.SplitSeq(r.outcomes[id].Detail, "\n") {
			if r.Room == nil || !slices.ContainsFunc(r.Room.Mounts, func(m boundary.Mount) bool { return hostpath.Within(dir, m.Target) }) {
				return ""
			}
		}
		return "only what you have mounted"
	}
}
