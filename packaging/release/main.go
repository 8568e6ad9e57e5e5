// Command release builds the archives, Debian packages and checksums of the commit that is checked out.
//
//	go run ./packaging/release [-out DIR] [-targets OS/ARCH,...]
//
// The same commit gives the same bytes with the same versions of Go and dpkg. See docs/install.md.
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	out := flag.String("out", "dist", "write the files to `DIR`")
	list := flag.String("targets", strings.Join(knownTargets, ","), "build only these `TARGETS`")
	trim := flag.Bool("trimpath", true, "keep this machine's paths out of the programs; false shares the cache of go test, and is not reproducible")
	flag.Parse()
	targets, err := parseTargets(*list)
	if flag.NArg() > 0 {
		err = fmt.Errorf("it takes no argument, and got %q; the version is the commit's tag", flag.Arg(0))
	}
	if err == nil {
		err = release(*out, targets, *trim)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

// release writes nothing until all is built.
func release(out string, targets []target, trim bool) error {
	if _, err := exec.LookPath("dpkg-deb"); err != nil && slices.ContainsFunc(targets, target.hasDeb) {
		return errors.New("a Linux target needs dpkg-deb; install dpkg, or choose other -targets")
	}
	scratch, err := os.MkdirTemp("", "room-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	s, err := openSource(scratch, trim)
	if err != nil {
		return err
	}
	made := map[string][]byte{}
	for _, t := range targets {
		c, err := s.contents(t)
		if err != nil {
			return err
		}
		name, data, err := c.archive()
		if made[name] = data; err == nil && t.hasDeb() {
			name, data, err = c.deb(scratch)
			made[name] = data
		}
		if err != nil {
			return fmt.Errorf("packing %s: %w", t, err)
		}
	}
	if err := publish(out, made); err != nil {
		return fmt.Errorf("%w; name a folder that you can write with -out", err)
	}
	return nil
}

// publish writes the files and then their checksums, and prints each one's path.
func publish(out string, files map[string][]byte) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	write := func(name string, data []byte) error {
		fmt.Println(filepath.Join(out, name))
		return os.WriteFile(filepath.Join(out, name), data, 0o644)
	}
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := write(name, files[name]); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(files[name]), name)
	}
	return write("SHA256SUMS", sums)
}

// output runs a program, with more variables than this one has, and gives what it prints.
func output(dir string, env []string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s%s %s: %w", &stderr, args[0], args[1], err)
	}
	return strings.TrimSpace(string(out)), nil
}
