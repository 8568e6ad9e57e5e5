package hostpath

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// ErrChangeable is the cause of a failure to find a program that is there.
var ErrChangeable = errors.New("a room could write, as it is in the project or in a folder that has been mounted writable")

// LookPath is exec.LookPath, and passes over every program that a room could have chosen.
func (w Writable) LookPath(name string) (string, error) {
	if strings.Contains(name, "/") {
		if w.isUnsafe(name) {
			return "", fmt.Errorf("%q is relative, or is a program that %w", name, ErrChangeable)
		}
		return exec.LookPath(name)
	}
	missing := error(&exec.Error{Name: name, Err: exec.ErrNotFound})
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		file, err := exec.LookPath(filepath.Join(dir, name))
		if err != nil || !filepath.IsAbs(dir) {
			continue
		}
		if !w.isUnsafe(dir) && !w.isUnsafe(file) {
			return file, nil
		}
		if errors.Is(missing, exec.ErrNotFound) {
			missing = fmt.Errorf("%s is not on PATH but for %q, which %w; put one that you trust in another folder on PATH, such as /usr/local/bin", name, file, ErrChangeable)
		}
	}
	return "", missing
}

// SearchPath returns PATH without its relative folders and those that a room could fill, such as a project's node_modules/.bin.
// It is never empty, since that would mean the current folder.
func (w Writable) SearchPath() string {
	dirs := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), w.isUnsafe)
	if len(dirs) == 0 {
		dirs = slices.DeleteFunc([]string{"/usr/bin", "/bin"}, w.isUnsafe)
	}
	return cmp.Or(strings.Join(dirs, ":"), os.DevNull)
}

// Command is exec.CommandContext with LookPath and Environ. It starts in /, since a shim may obey the files of its folder.
func (w Writable) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	file, err := w.LookPath(name)
	cmd := exec.CommandContext(ctx, file, args...)
	cmd.Args[0] = name
	cmd.Dir = "/"
	cmd.Env = w.Environ()
	cmd.Err = err
	return cmd
}
