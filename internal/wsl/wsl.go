// Package wsl knows the Windows Subsystem for Linux: from inside, which of Linux's paths lead to Windows, and from
// Windows, what wsl.exe prints.
package wsl

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/agent-room/room/internal/hostpath"
)

// What WSL puts at the same path in every distribution.
const (
	Init    = "/init" // also the handler that starts Windows programs
	Sockets = "/run/WSL"
	GPU     = "/dev/dxg"
	Drivers = "/usr/lib/wsl"
)

// A Host is a Linux, as WSL has set it up. The zero one is not under WSL.
type Host struct {
	Version int
	Drives  []Mount // Windows's own files
	Shares  []Mount // what all distributions share, such as WSLg's display
}

// A Mount is a line of the kernel's table.
type Mount struct {
	Dir, Kind, Source string
	Device            string // MAJOR:MINOR
}

// Here is this machine. An error means that it is under WSL, and that its mounts are not known.
var Here = sync.OnceValues(func() (Host, error) {
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease") // without it, the marks tell
	if runtime.GOOS != "linux" || Version(string(release), "", Marked()) == 0 {
		return Host{}, nil
	}
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		err = fmt.Errorf("cannot tell where WSL has mounted Windows's drives: %w; mount /proc", err)
	}
	return Parse(string(release), string(table)), err
})

// Marked reports whether WSL has left its marks, which it does under a kernel of any name.
func Marked() bool {
	_, err := os.Lstat(Sockets)
	return err == nil || os.Getenv("WSL_DISTRO_NAME") != ""
}

// Version gives WSL's, or 0. A kernel's name can be changed under WSL 2, and the root's filesystem cannot under WSL 1.
func Version(release, rootKind string, marked bool) int {
	switch {
	case rootKind == "wslfs", rootKind == "lxfs", strings.HasSuffix(strings.TrimSpace(release), "-Microsoft"):
		return 1
	case strings.Contains(release, "microsoft"), strings.Contains(release, "WSL2"), marked:
		return 2
	}
	return 0
}

// IsDrive reports whether Windows serves a mount under WSL. Automount's folder and the options can be anything, and WSL
// has changed the filesystem twice, so a source that Windows would name counts too.
func IsDrive(kind, source string) bool {
	windows, _ := regexp.MatchString(`^(?:[A-Za-z]:(?:\\|$)|\\\\|drvfs)`, source)
	return windows || slices.Contains([]string{"drvfs", "9p", "virtiofs"}, kind)
}

// Parse describes a Linux that is under WSL, by its kernel's release and the text of /proc/self/mountinfo.
func Parse(release, mountinfo string) Host {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var mounts []Mount
	var rootKind string
	shared := map[string]bool{}
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		place, system := strings.Split(before, " "), strings.Split(after, " ")
		if len(place) < 5 || len(system) < 2 {
			continue
		}
		m := Mount{Dir: unescape.Replace(place[4]), Kind: system[0], Source: unescape.Replace(system[1]), Device: place[2]}
		if m.Dir == "/" {
			rootKind = m.Kind
			continue
		}
		// They are in automount's folder. By its device, a part of one is known wherever else it is mounted.
		if name := path.Base(m.Dir); m.Kind == "tmpfs" && place[3] == "/" && (name == "wsl" || name == "wslg") && m.Dir != Drivers {
			shared[m.Device] = true
		}
		mounts = append(mounts, m)
	}
	h := Host{Version: Version(release, rootKind, true)}
	for _, m := range mounts {
		if IsDrive(m.Kind, m.Source) {
			h.Drives = append(h.Drives, m)
		} else if shared[m.Device] {
			h.Shares = append(h.Shares, m)
		}
	}
	return h
}

// Places lists the files and folders that lead to Windows or to other distributions. None is in another, and some may not exist.
func (h Host) Places() (places []string) {
	if h.Version == 0 {
		return nil
	}
	all := []string{Init, Sockets, GPU, Drivers}
	for _, m := range slices.Concat(h.Drives, h.Shares) {
		all = append(all, m.Dir)
	}
	slices.Sort(all)
	for _, place := range all {
		if !hostpath.WithinAny(place, places) {
			places = append(places, place)
		}
	}
	return places
}

// Holds reports whether a path with no link in it is in one of the Places.
func (h Host) Holds(file string) bool {
	return hostpath.WithinAny(file, h.Places())
}

// OnDrive reports whether a path with no link in it is on one of the Drives.
func (h Host) OnDrive(file string) bool {
	return slices.ContainsFunc(h.Drives, func(m Mount) bool { return hostpath.Within(file, m.Dir) })
}

// HasDisplay reports whether a path with no link in it is WSLg's folder, or has that in it.
func (h Host) HasDisplay(dir string) bool {
	return slices.ContainsFunc(h.Shares, func(m Mount) bool { return path.Base(m.Dir) == "wslg" && hostpath.Within(m.Dir, dir) })
}

// Shown lists what a mount of source, with all that is mounted below it, would show of the Places. Source has no link in
// it. Each path is as it would be under target.
func (h Host) Shown(source, target string) (shown []string) {
	if h.Holds(source) {
		return []string{target}
	}
	for _, place := range h.Places() {
		if hostpath.Within(place, source) {
			shown = append(shown, path.Join(target, place[len(source):]))
		}
	}
	return shown
}
