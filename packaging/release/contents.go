package main

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agent-room/room/internal/cli"
)

type file struct {
	data []byte
	mode fs.FileMode
}

func plain(data []byte) file { return file{data, 0o644} }

// contents are what a release has for one target. The files are named as in its archive.
type contents struct {
	target
	version    string
	time       time.Time
	maintainer string
	files      map[string]file
}

func (s *source) contents(t target) (*contents, error) {
	c := &contents{target: t, time: s.committed, maintainer: s.committer, files: map[string]file{}}
	for name, build := range t.programs() {
		program, version, err := s.compile(build)
		if err != nil {
			return nil, err
		}
		c.files[name], c.version = file{program, 0o755}, version
	}
	notices, err := s.notices(slices.Collect(maps.Values(t.programs())))
	if err != nil {
		return nil, err
	}
	c.files["NOTICES"] = plain(notices)

	copied := map[string]string{"LICENSE": "LICENSE", "README.md": "README.md"}
	if t.os == "linux" {
		copied["apparmor/room"] = "packaging/apparmor/room"
	}
	pages, _ := fs.Glob(os.DirFS(s.dir), "docs/*.md") // the pattern is valid
	for _, page := range pages {
		copied[page] = page
	}
	for name, from := range copied {
		data, err := os.ReadFile(filepath.Join(s.dir, from))
		if err != nil {
			return nil, err
		}
		c.files[name] = plain(data)
	}
	if t.os == "windows" {
		return c, nil
	}

	var bash, zsh, fish bytes.Buffer
	err = errors.Join(cli.Tree().GenBashCompletionV2(&bash, true), cli.Tree().GenZshCompletion(&zsh), cli.Tree().GenFishCompletion(&fish, true))
	c.files["completions/room.bash"], c.files["completions/_room"], c.files["completions/room.fish"] = plain(bash.Bytes()), plain(zsh.Bytes()), plain(fish.Bytes())
	c.files["room.1"] = plain(manual(cli.Tree(), c.version, c.time))
	return c, err
}
