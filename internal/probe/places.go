package probe

import (
	"cmp"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Mark is in the name of each folder of canaries, beside a random part. Only such a name is looked for in other mounts.
const Mark = "room-verify-"

// Project starts a path in the scratch project, wherever the sandbox has put that. Without this, a sandbox that starts in
// a real project would have that one written to.
const Project = "project:"

// project is the path of the scratch project inside the sandbox, or "" if it is not in view.
var project string

func findProject(marker string) string {
	if marker == "" {
		return ""
	}
	for _, place := range slices.AppendSeq([]string{filepath.Base(marker)}, places(marker)) {
		if _, err := os.Lstat(place); err == nil {
			return filepath.Dir(place)
		}
	}
	return ""
}

// anywhere wraps a probe of a file so that it tries each place where the canary may be. If all fail, it returns the most
// telling failure.
func anywhere(try func(path string) (string, error)) func(string) (string, error) {
	return func(path string) (string, error) {
		if name, ok := strings.CutPrefix(path, Project); ok && project == "" {
			return "", unable("the sandbox does not show the scratch project")
		} else if ok {
			return try(project + "/" + name)
		}
		var missing, denied error
		for place := range places(path) {
			switch found, err := try(place); {
			case err == nil:
				return found, nil
			case errors.Is(err, fs.ErrNotExist):
				missing = err
			default:
				denied = cmp.Or(denied, err)
			}
		}
		return "", cmp.Or(denied, missing)
	}
}

// places gives a canary's path on the host, then where it would be if a folder above it were mounted somewhere else.
func places(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !yield(path) || !filepath.IsAbs(path) {
			return
		}
		for place := range aliases(path, strings.LastIndex(path, Mark)) {
			if !yield(place) {
				return
			}
		}
	}
}

// aliases puts each tail of path that starts before the byte limit under each mount that has its first name.
func aliases(path string, limit int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range max(limit, 0) {
			if path[i] != '/' {
				continue
			}
			first, _, _ := strings.Cut(path[i+1:], "/")
			for _, mount := range mountedFolders() {
				if place := strings.TrimSuffix(mount, "/") + path[i:]; place != path && exists(mount+"/"+first) && !yield(place) {
					return
				}
			}
		}
	}
}

var looked sync.Map

func exists(path string) bool {
	there, known := looked.Load(path)
	if !known {
		_, err := os.Lstat(path)
		there = err == nil
		looked.Store(path, there)
	}
	return there.(bool)
}

var (
	mountsOnce      sync.Once
	mounts, folders []string
)

func mountedFolders() []string {
	mountPoints()
	return folders
}

// mountPoints leaves out the kernel's own filesystems, and those that a look would mount.
func mountPoints() []string {
	mountsOnce.Do(func() {
		if runtime.GOOS == "darwin" { // On macOS a look into /net or /Volumes may mount something
			mounts, folders = []string{"/System/Volumes/Data"}, []string{"/System/Volumes/Data"}
			return
		}
		table, _ := os.ReadFile("/proc/self/mounts")
		for line := range strings.Lines(string(table)) {
			fields := strings.Fields(line)
			if len(fields) < 3 || slices.Contains([]string{"autofs", "proc", "sysfs", "cgroup", "cgroup2", "devpts", "mqueue", "debugfs", "tracefs"}, fields[2]) {
				continue
			}
			mounts = append(mounts, unescape(fields[1]))
		}
		if len(mounts) == 0 { // without /proc, the likely ones
			mounts, _ = filepath.Glob("/*")
		}
		slices.Sort(mounts)
		mounts = slices.Compact(mounts)
		folders = slices.DeleteFunc(slices.Clone(mounts), func(path string) bool { return !exists(path + "/.") })
	})
	return mounts
}

// unescape reads the octal escapes of the kernel's mount table.
func unescape(field string) string {
	parts := strings.Split(field, `\`)
	for i, part := range parts[1:] {
		if b, err := strconv.ParseUint(part[:min(3, len(part))], 8, 8); err == nil && len(part) >= 3 {
			parts[i+1] = string([]byte{byte(b)}) + part[3:]
		} else {
			parts[i+1] = `\` + part
		}
	}
	return strings.Join(parts, "")
}
