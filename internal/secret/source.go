package secret

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"strings"
	"time"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/text"
)

// MaxValue is the size of the longest value.
const MaxValue = 16 << 10

// A Kind is a sort of place that values come from.
type Kind string

// The kinds of Source.
const (
	Env     Kind = "env"
	File    Kind = "file"
	Command Kind = "cmd"
	Keyring Kind = "keyring"
)

// A Source says where a value comes from. The zero Source gives none.
type Source struct {
	Kind Kind
	Ref  string
	// Login, if set, says where in the file Ref the value is.
	Login *Login
	// Found, if set, is the value, which has been read from Ref already.
	Found *Value
	// Renews means that what the command Ref prints is short-lived: see Fetcher.Renewing.
	Renews bool
	// Uses has the commands and files that the command Ref goes on to run or read, as its own settings name them.
	Uses string
}

// ParseSource reads KIND:REF. Its error does not quote s, which may be a pasted key.
func ParseSource(s, home string) (Source, error) {
	kind, ref, _ := strings.Cut(s, ":")
	source := Source{Kind: Kind(strings.TrimSpace(kind)), Ref: strings.TrimSpace(ref)}
	switch source.Kind {
	case Env, Command:
		if source.Ref != "" {
			return source, nil
		}
	case Keyring:
		return source, CheckName(source.Ref)
	case File:
		if rest, ok := strings.CutPrefix(source.Ref, "~/"); ok {
			source.Ref = home + "/" + rest
		}
		if !strings.HasPrefix(source.Ref, "/") {
			return source, errors.New("the file's path must start with / or ~/")
		}
		return source, nil
	}
	return Source{}, errors.New("write env:VAR, file:PATH, cmd:COMMAND or keyring:NAME; a value itself does not belong here")
}

// String leaves out a command's arguments, which may hold a password.
func (s Source) String() string {
	switch s.Kind {
	case Command:
		program := strings.Fields(s.Ref)[0]
		if !strings.Contains(program, "=") {
			program = path.Base(program)
		}
		return "cmd:" + text.Variable(program)
	case Env:
		return "env:" + text.Variable(s.Ref)
	}
	return string(s.Kind) + ":" + s.Ref
}

// A Fetcher reads sources.
type Fetcher struct {
	Store    Store
	Dir      string            // where commands run
	Writable hostpath.Writable // where they are not looked for
}

// Fetch reads a source.
func (f Fetcher) Fetch(ctx context.Context, s Source) (Value, error) {
	if s.Found != nil {
		return *s.Found, nil
	}
	switch s.Kind {
	case Env:
		value := strings.TrimSpace(os.Getenv(s.Ref))
		if value == "" {
			return Value{}, fmt.Errorf("the secret variable %s is not set, or is empty; export it, and give its name with no $", text.Variable(s.Ref))
		}
		return New(value), nil
	case File:
		if s.Login != nil {
			return s.Login.Access()
		}
		return fromFile(s.Ref)
	case Command:
		return f.fromCommand(ctx, s)
	case Keyring:
		return f.Store.Get(ctx, s.Ref)
	}
	return Value{}, nil
}

// Files lists the existing files that the words of a command name, directly or on the PATH. For a command that runs again
// beside a room, a full path counts before it exists.
func (f Fetcher) Files(s Source) (files []string) {
	command := strings.NewReplacer(`"`, "", "'", "", "${HOME}", f.Dir, "$HOME", f.Dir, "~/", f.Dir+"/").Replace(s.Ref + " " + s.Uses)
	for _, word := range strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(" \t\n;|&<>()`=", r) }) {
		dirs := []string{f.Dir}
		if path.IsAbs(word) {
			dirs = []string{"/"}
		} else if !strings.Contains(word, "/") {
			dirs = strings.Split(f.Writable.SearchPath(), ":")
		}
		for _, dir := range dirs {
			if _, err := os.Lstat(path.Join(dir, word)); err == nil || s.Renews && path.IsAbs(word) {
				files = append(files, path.Join(dir, word))
			}
		}
	}
	return files
}

// Read takes a value as people save one: in UTF-8 or UTF-16, with spaces and line ends around it.
func Read(r io.Reader) (Value, error) {
	value, err := text.Read(r, MaxValue)
	value = strings.TrimSpace(value)
	if err == nil && value == "" {
		err = errors.New("it is empty")
	}
	return New(value), err
}

func fromFile(name string) (Value, error) {
	file, err := os.Open(name)
	if err != nil {
		return Value{}, fmt.Errorf("%v; put the key in that file, or correct the path", err) //nolint:errorlint // not a fault of the state folder
	}
	defer file.Close()
	value, err := Read(file)
	if err != nil {
		return Value{}, fmt.Errorf("%s: %v; put the key alone in that file", name, err) //nolint:errorlint // as above
	}
	return value, nil
}

// fromCommand leaves standard input to the room. A password manager that has to ask opens the terminal itself.
func (f Fetcher) fromCommand(ctx context.Context, s Source) (Value, error) {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", s.Ref)
	output := &cappedBuffer{}
	cmd.Dir = f.Dir
	cmd.Env = append(f.Writable.Environ(s.Ref), "PATH="+f.Writable.SearchPath(), "PWD="+f.Dir)
	cmd.Stdout = output
	cmd.Stderr = os.Stderr
	cmd.WaitDelay = 100 * time.Millisecond // it may leave an agent running that holds its output open
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) && output.text.Len() <= MaxValue {
		return Value{}, fmt.Errorf("%s failed (%v); run it in your home folder to see why", s, err) //nolint:errorlint // its status is not room's
	}
	value, err := Read(strings.NewReader(output.text.String()))
	if err != nil {
		return Value{}, fmt.Errorf("the output of %s: %w; make it print the key alone", s, err)
	}
	return value, nil
}

// A cappedBuffer fails once it holds more than a value can.
type cappedBuffer struct{ text strings.Builder }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if b.text.Len() > MaxValue {
		return 0, io.ErrShortBuffer
	}
	return b.text.Write(p)
}
