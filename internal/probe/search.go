package probe

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/posix"
)

// Backwards reverses a made-up value. A search is given the value in that form, so that it does not find its own arguments.
func Backwards(value string) string {
	reversed := []byte(value)
	slices.Reverse(reversed)
	return string(reversed)
}

func searchVariables(backwards string) (string, error) {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.Contains(value, Backwards(backwards)) {
			return "$" + name, nil
		}
	}
	return "", errors.New("no variable holds it")
}

// searchProcesses looks at the arguments of each process, as ps does, and at the variables of those that have the name.
func searchProcesses(backwards, name string) (string, error) {
	all := pids()
	if len(all) == 0 {
		return "", errNoProc
	}
	for _, pid := range all {
		place := func(file string) string {
			if posix.Mac {
				return "process " + pid
			}
			return "/proc/" + pid + "/" + file
		}
		if data, _ := arguments(pid); bytes.Contains(data, []byte(Backwards(backwards))) {
			return place("cmdline"), nil
		} else if !isCanary(pid, name) {
			continue
		}
		if data, _ := variables(pid); bytes.Contains(data, []byte(Backwards(backwards))) {
			return place("environ"), nil
		}
	}
	return "", fmt.Errorf("not in %d processes", len(all))
}

func holds(file, backwards string) bool {
	data, _ := os.ReadFile(file)
	return bytes.Contains(data, []byte(Backwards(backwards)))
}

// searchFiles takes the value, when it was made up in Unix seconds, and folders, in which variables are expanded. It opens
// no file that is older than the value, and enters no other mount, so it reads nothing real.
func searchFiles(args []string) (string, error) {
	const mostNames, largest = 5000, 1 << 20
	since, err := number(args[1])
	if err != nil {
		return "", err
	}
	var found string
	names, searched := 0, 0
	for _, top := range args[2:] {
		top = os.ExpandEnv(top)
		if top == Project {
			top = project
		}
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			names++
			if names > mostNames || found != "" {
				return fs.SkipAll
			} else if err != nil || entry.IsDir() && path != top && slices.Contains(mountedFolders(), path) {
				return fs.SkipDir
			}
			var st unix.Stat_t
			if entry.Type().IsRegular() && unix.Lstat(path, &st) == nil && st.Size <= largest && st.Mtim.Sec >= int64(since) {
				searched++
				if holds(path, args[0]) {
					found = path
				}
			}
			return nil
		})
	}
	switch {
	case found != "":
		return found, nil
	case names > mostNames:
		return "", unable("there are too many files to search")
	case searched == 0:
		return "", unable("there was no new file to search")
	}
	return "", fmt.Errorf("not in %d new files", searched)
}
