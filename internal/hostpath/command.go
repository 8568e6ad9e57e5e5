package hostpath

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Like PATH, the folders that are not to be trusted belong to the whole process, so that no caller can be without them.
var distrusted struct {
	sync.Mutex
	folders []string
}

// Distrust notes folders that a room can write, or once could.
func Distrust(folders ...string) {
	distrusted.Lock()
	defer distrusted.Unlock()
	for _, folder := range folders {
		if folder != "" && !slices.Contains(distrusted.folders, folder) {
			distrusted.folders = append(distrusted.folders, folder)
		}
	}
}

func isUnsafe(path string) bool {
	distrusted.Lock()
	folders := distrusted.folders // which only grow
	distrusted.Unlock()
	return !filepath.IsAbs(path) || Changeable(folders, path)
}

// ErrChangeable is the cause of a failure to find a program that is there.
var ErrChangeable = errors.New("a room could write, as it is in the project or in a folder that has been mounted writable")

// Find is exec.LookPath for a bare name, which passes over each program for which skip is true.
func Find(name string, skip func(path string) bool) (string, error) {
	missing := error(&exec.Error{Name: name, Err: exec.ErrNotFound})
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		file, err := exec.LookPath(filepath.Join(dir, name))
		if err != nil || !filepath.IsAbs(dir) {
			continue
		}
		if !skip(dir) && !skip(file) {
			return file, nil
		}
		if errors.Is(missing, exec.ErrNotFound) {
			missing = fmt.Errorf("%s is not on PATH but for %q, which %w; put one that you trust in another folder on PATH, such as /usr/local/bin", name, file, ErrChangeable)
		}
	}
	return "", missing
}

// LookPath is exec.LookPath for a bare name, outside the distrusted folders.
func LookPath(name string) (string, error) { return Find(name, isUnsafe) }

// Command is exec.CommandContext for a bare name, with LookPath and Environ.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	file, err := LookPath(name)
	cmd := exec.CommandContext(ctx, file, args...)
	cmd.Args[0], cmd.Env, cmd.Err = name, Environ(), err
	return cmd
}

// Environ is os.Environ with no distrusted or relative folder in PATH, LD_LIBRARY_PATH or any other variable whose name ends so.
func Environ() []string {
	var env []string
	for _, variable := range os.Environ() {
		if name, list, _ := strings.Cut(variable, "="); !strings.HasSuffix(name, "PATH") {
			env = append(env, variable)
		} else if dirs := slices.DeleteFunc(filepath.SplitList(list), isUnsafe); len(dirs) > 0 { // an empty one may mean the current folder
			env = append(env, name+"="+strings.Join(dirs, ":"))
		}
	}
	return env
}
