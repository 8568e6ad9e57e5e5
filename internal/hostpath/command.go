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

// searched are the variables that list where programs and libraries are looked for.
var searched = strings.Fields(`PATH LD_LIBRARY_PATH DYLD_LIBRARY_PATH DYLD_FALLBACK_LIBRARY_PATH DYLD_FRAMEWORK_PATH
	PYTHONPATH PYTHONHOME NODE_PATH RUBYLIB GEM_PATH GEM_HOME PERL5LIB CLASSPATH`)

// Environ is os.Environ with no distrusted or relative folder in those lists. A room that is started with it distrusts the same.
func Environ() []string {
	env := []string{inherited + "=" + encode(Distrusted())}
	for _, variable := range os.Environ() {
		name, list, _ := strings.Cut(variable, "=")
		if slices.Contains(searched, name) {
			dirs := slices.DeleteFunc(filepath.SplitList(list), func(dir string) bool {
				return slices.ContainsFunc(strings.Split(dir, ";"), isUnsafe) // where glibc splits too
			})
			if len(dirs) > 0 { // an empty list may mean the current folder
				env = append(env, name+"="+strings.Join(dirs, ":"))
			}
		} else if name != inherited {
			env = append(env, variable)
		}
	}
	return env
}

// Narrow makes Environ this process's own, for a command that starts many programs and no room of the user's.
func Narrow() {
	env := Environ()
	for _, name := range searched {
		_ = os.Unsetenv(name) // the names are valid
	}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value) // and one that is not stays as it is
	}
}
