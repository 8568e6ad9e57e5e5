package session

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// deadProxy is an address at which nothing can listen.
const deadProxy = "http://127.0.0.1:0"

// A scratchHome is where an agent's program runs on the host. It holds a copy of the database and nothing else. In the user's
// own home, even a command that only prints would rewrite their settings, migrate their database and install packages.
type scratchHome struct {
	agent Agent
	run   Run
	dir   string // "" until the program is first run
}

func (h *scratchHome) remove() {
	if h.dir != "" {
		_ = os.RemoveAll(h.dir) // what stays is the user's alone, among their temporary files
	}
}

// create makes the folder, and copies the host's database into it.
func (h *scratchHome) create() error {
	source := h.agent.OnHost(h.agent.Database)
	if err := checkUnchangeable(h.run.Writable, source); err != nil {
		return err
	}
	if temp := os.TempDir(); !filepath.IsAbs(temp) || h.run.Writable.Changeable(temp) {
		return fmt.Errorf("a room can write %.200q, where they would be read; set TMPDIR to another folder", temp)
	}
	var err error
	if h.dir, err = os.MkdirTemp("", "room-session-"); err != nil {
		return err
	}
	return copyDatabase(hostpath.Real(source), filepath.Join(h.dir, h.agent.Database[len("~/"):]))
}

// copyDatabase copies a database that may be in use. SQLite ignores the torn end of a journal, so the copy is sound unless
// the main file has changed meanwhile.
func copyDatabase(source, target string) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	from, err := safefs.Open(filepath.Dir(source))
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := safefs.Open(filepath.Dir(target))
	if err != nil {
		return err
	}
	defer to.Close()
	names, copies := withJournal(filepath.Base(source)), withJournal(filepath.Base(target))
	before, err := from.Stat(names[0])
	if err != nil {
		return err
	}
	for i, name := range names {
		if _, _, err := from.Copy(name, to, copies[i], nil); err != nil && !safefs.Absent(err) {
			return err
		}
	}
	if after, err := from.Stat(names[0]); err != nil || after.Mtime != before.Mtime {
		return errors.New("the agent on the host was saving them; try again")
	}
	return nil
}

// environ has none of the user's variables, and sends each request to a proxy that is not there.
func (h *scratchHome) environ() []string {
	env := []string{"PATH=" + h.run.Writable.SearchPath(), "HOME=" + h.dir, "TMPDIR=" + h.dir}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		env = append(env, name+"="+deadProxy)
	}
	for name, value := range h.agent.Env {
		env = append(env, name+"="+value)
	}
	return env
}

// output runs the agent's program outside any project, and returns what it prints.
func (h *scratchHome) output(ctx context.Context, args []string) ([]byte, error) {
	if h.dir == "" {
		if err := h.create(); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	// A program that exits without waiting for a pipe would lose the end of what it prints.
	file, err := os.CreateTemp(h.dir, "output-")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var complaint bytes.Buffer
	program := h.run.Command[0]
	cmd := h.run.Writable.Command(ctx, program, args...)
	cmd.Env = h.environ()
	cmd.Stdout = file
	cmd.Stderr = &complaint
	cmd.WaitDelay = time.Second
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("%s %s failed on the host: %w %.200q", filepath.Base(program), args[0], err, strings.TrimSpace(complaint.String()))
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, maxSize+1))
	if len(data) > maxSize {
		return nil, errTooLarge
	}
	return data, err
}
