// Package devcontainer finds and reads a project's devcontainer.json. It substitutes no variable and runs
// nothing. Its errors never quote the file, which may hold a credential.
package devcontainer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/agent-room/room/internal/text"
)

// MaxSize is the largest file that Load reads.
const MaxSize = 256 << 10

// A Config holds the properties that choose the image or touch the host.
type Config struct {
	Image          String
	Dockerfile     String // build.dockerfile, or the older dockerFile
	BuildArgs      []Pair
	BuildOptions   []String
	ComposeFiles   []String // relative to the file's folder
	Service        String
	RunArgs        []String
	Mounts         []String // as docker's --mount takes them, also if written as objects
	WorkspaceMount String
	ContainerEnv   []Pair
	RemoteEnv      []Pair
	Privileged     String // "true" or "false"
	CapAdd         []String
	SecurityOpt    []String
	AppPorts       []String // a bare number N is given as 127.0.0.1:N:N, which is how it is published
	Features       []Feature
	HostCommand    []String // the strings of initializeCommand
	Commands       []String // those of the commands that run in the container
	Customizations []Pair   // every string in it, under its nearest key
}

// A String is a value and its line, which is 0 if the file lacks it.
type String struct {
	Value string
	Line  int
}

// A Pair is one member of an object.
type Pair struct {
	Name string
	String
}

// A Feature is a feature's reference, and its options.
type Feature struct {
	ID      String
	Options []Pair
}

// Find lists a project's files, in the specification's order of precedence.
func Find(project string) []string {
	folder := filepath.Join(project, ".devcontainer")
	places := []string{filepath.Join(folder, "devcontainer.json"), folder + ".json"}
	entries, _ := os.ReadDir(folder)
	for _, e := range entries {
		places = append(places, filepath.Join(folder, e.Name(), "devcontainer.json"))
	}
	var found []string
	for _, place := range places {
		if _, err := os.Lstat(place); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			found = append(found, place)
		}
	}
	return found
}

// Load reads and parses a file.
func Load(name string) (*Config, error) {
	content, err := read(name)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; name a devcontainer.json", name, err)
	}
	c, err := Parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	return c, nil
}

func read(name string) (string, error) {
	if info, err := os.Stat(name); err != nil {
		return "", errors.Unwrap(err)
	} else if !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file")
	}
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	defer f.Close()
	return text.Read(f, MaxSize)
}
