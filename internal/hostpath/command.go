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
)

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

// Without is PATH with no relative folder, and none for which skip is true.
func Without(skip func(path string) bool) string {
	return strings.Join(slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) || skip(dir) }), ":")
}

// LookPath is exec.LookPath outside the distrusted folders.
func LookPath(name string) (string, error) {
	if !strings.Contains(name, "/") {
		return Find(name, isUnsafe)
	} else if isUnsafe(name) {
		return "", fmt.Errorf("%q is relative, or is a program that %w", name, ErrChangeable)
	}
	return exec.LookPath(name)
}

// Command is exec.CommandContext with LookPath and Environ. It starts in /, since a shim may obey the files of its folder.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	file, err := LookPath(name)
	cmd := exec.CommandContext(ctx, file, args...)
	cmd.Args[0], cmd.Dir, cmd.Env, cmd.Err = name, "/", Environ(), err
	return cmd
}
