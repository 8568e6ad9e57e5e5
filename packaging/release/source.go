package main

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const mainPackage = "./cmd/room"

// A source is a checkout of the commit to release.
type source struct {
	dir, scratch string
	trim         bool
	committed    time.Time
	committer    string // with an address
}

func openSource(scratch string, trim bool) (*source, error) {
	dir, err := output(".", nil, "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return nil, fmt.Errorf("%w; run this in a git clone of room", err)
	}
	if changed, err := output(dir, nil, "git", "status", "--porcelain", "--untracked-files=normal"); err != nil {
		return nil, err
	} else if changed != "" {
		return nil, fmt.Errorf("a release is of a commit, and git status shows %q; commit or stash that", strings.SplitN(changed, "\n", 2)[0])
	}
	last, err := output(dir, nil, "git", "log", "-1", "--no-show-signature", "--no-mailmap", "--format=%ct %cn <%ce>")
	if err != nil {
		return nil, err
	}
	when, committer, _ := strings.Cut(last, " ")
	seconds, err := strconv.ParseInt(when, 10, 64)
	if err != nil {
		return nil, err
	}
	s := &source{dir, scratch, trim, time.Unix(seconds, 0).UTC(), committer}
	if info, _ := os.Stat(filepath.Join(dir, ".git")); info == nil || !info.IsDir() { // Go stamps no version in a linked work tree
		s.dir = filepath.Join(scratch, "clone")
		_, err = output(dir, nil, "git", "clone", "--quiet", "--shared", ".", s.dir)
	}
	return s, err
}

// compile leaves the version to Go, so that it is the same as go install gives, and as room reads from its guest on macOS.
func (s *source) compile(t target) (program []byte, version string, err error) {
	file := filepath.Join(s.scratch, "room-"+t.os+"-"+t.arch)
	if _, err := output(s.dir, t.env(), "go", "build", "-buildvcs=true", fmt.Sprint("-trimpath=", s.trim), "-ldflags=-s -w", "-o", file, mainPackage); err != nil {
		return nil, "", fmt.Errorf("%w; mend that, or leave %s out of -targets", err, t)
	}
	info, err := buildinfo.ReadFile(file)
	if err != nil {
		return nil, "", err
	}
	if version = info.Main.Version; !strings.HasPrefix(version, "v") || strings.Contains(version, "+") {
		return nil, "", fmt.Errorf("the build has the version %s, which is no commit's; run this in a fresh git clone", version)
	}
	program, err = os.ReadFile(file)
	return program, version, err
}
