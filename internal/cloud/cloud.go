// Package cloud finds the user's credentials for AWS, Google Cloud and Azure, where those clouds' SDKs look for them.
//
// It only says where each is, as a secret that has no name or route yet. What takes more than reading a file, such as single
// sign-on or a role, is left to the cloud's own tool, which runs on the host when the secret is fetched.
package cloud

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/text"
)

const maxFileSize = 4 << 20

// A Host is the user's machine, as one agent sees it.
type Host struct {
	Home     string
	Writable hostpath.Writable
	// Getenv gives a variable, which may be in the agent's settings, and SourceOf says where it is.
	Getenv   func(name string) string
	SourceOf func(name string) secret.Source
}

// Command returns the source that runs a program whenever what it printed last is about to end.
func Command(words ...string) secret.Source {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return Script(strings.Join(quoted, " "))
}

// Script is Command for a line of the shell.
func Script(line string) secret.Source {
	return secret.Source{Kind: secret.Command, Ref: line, Renews: true}
}

func quote(word string) string {
	if word != "" && strings.Trim(strings.ToLower(word), "abcdefghijklmnopqrstuvwxyz0123456789-_./:") == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// tool returns the source that runs a cloud's tool with those of the variables that only the agent's settings have. It
// reports false if the tool is not installed.
func (h Host) tool(variables []string, words ...string) (secret.Source, bool) {
	source := Command(words...)
	for _, name := range variables {
		if value := h.Getenv(name); value != os.Getenv(name) {
			source.Ref = name + "=" + quote(value) + " " + source.Ref
		}
	}
	return source, slices.ContainsFunc(filepath.SplitList(h.Writable.SearchPath()), func(dir string) bool {
		info, err := os.Stat(filepath.Join(dir, words[0]))
		return err == nil && !info.IsDir()
	})
}

// place returns the path that a variable gives, or else the usual one. Whoever can write there chooses whose account gets the
// project, or a command that the host runs, so no room may.
func (h Host) place(variable, usual string) (string, error) {
	path := h.Getenv(variable)
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(h.Home, rest)
	} else if path == "" {
		path = usual
	}
	switch {
	case !filepath.IsAbs(path):
		return "", fmt.Errorf("%s is a relative path; export the full one", variable)
	case h.Writable.Rewriter(path) != "":
		return "", fmt.Errorf("%s is where a room can change it; move it outside the project and any writable mount, and name it in %s", path, variable)
	}
	return path, nil
}

// read gives "" for a file that does not exist.
func read(path string) (string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it could be a FIFO
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("%v; make it yours to read", err) //nolint:errorlint // not a fault of the state folder
	}
	defer file.Close()
	content, err := text.Read(file, maxFileSize)
	if err != nil {
		return "", fmt.Errorf("%s: %v; mend it", path, err) //nolint:errorlint // as above
	}
	return content, nil
}

// inFile returns the source of a value that has been read from a file, or none for "".
func inFile(path, value string) secret.Source {
	if value == "" {
		return secret.Source{}
	}
	return secret.Source{Kind: secret.File, Ref: path, Found: new(secret.New(value))}
}
