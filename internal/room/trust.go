package room

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/workspace/mode"
)

// Trust is how a project's file stands with the user.
type Trust string

// Only a Trusted file can do more than deny and hide.
const (
	NoFile    Trust = "none"
	Untrusted Trust = "untrusted"
	Changed   Trust = "changed" // other bytes at its path were trusted
	Trusted   Trust = "trusted"
)

// The folder of trust records, beside those of the projects, and the version of a record.
const (
	trustDir    = "trust"
	trustFormat = 1
)

// A trustRecord binds a path to the only bytes that are trusted there.
type trustRecord struct {
	Format int    `json:"format"`
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
}

func (p Place) projectFile() string { return filepath.Join(p.Project.Root, config.ProjectFile) }

func (p Place) trustFile() string {
	return filepath.Join(p.State, trustDir, digest([]byte(p.projectFile()))+".json")
}

func (p Place) trustIn(file config.Config) (Trust, error) {
	if file.Data == nil {
		return NoFile, nil
	}
	data, err := os.ReadFile(p.trustFile())
	if errors.Is(err, fs.ErrNotExist) {
		return Untrusted, nil
	} else if err != nil {
		return Untrusted, fmt.Errorf("%w; make it readable, or set XDG_STATE_HOME to another folder", err)
	}
	var record trustRecord
	switch err := json.Unmarshal(data, &record); {
	case record.Format > trustFormat:
		return Untrusted, fmt.Errorf("%w, or run %s", statefile.CheckFormat(p.trustFile(), record.Format, trustFormat), p.ProjectCommand("trust", "--revoke"))
	case err != nil || record.Format < 1:
		return Untrusted, fmt.Errorf("%s is damaged; run %s, then %s", p.trustFile(), p.ProjectCommand("trust", "--revoke"), p.ProjectCommand("trust"))
	case record.SHA256 != digest(file.Data):
		return Changed, nil
	}
	return Trusted, nil
}

// checkTrustFormat refuses a later release's record, which can outlast the project's file.
func (p Place) checkTrustFormat() error {
	if _, err := p.trustIn(config.Config{Data: []byte{}}); errors.Is(err, statefile.ErrNewer) {
		return err
	}
	return nil
}

func (p Place) trustBytes(data []byte) error {
	dir, name := filepath.Split(p.trustFile())
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		err = writeState(dir, name, trustRecord{Format: trustFormat, Path: p.projectFile(), SHA256: digest(data)})
	}
	if err != nil {
		return fmt.Errorf("trust cannot be stored: %w; make that possible, or set XDG_STATE_HOME to another folder", err)
	}
	return nil
}

// Distrust takes trust back, and reports whether there was any. It does not read the file, which may be gone or broken.
func (p Place) Distrust() (file string, had bool, err error) {
	if err = os.Remove(p.trustFile()); errors.Is(err, fs.ErrNotExist) {
		return p.projectFile(), false, nil
	}
	return p.projectFile(), err == nil, err
}

// A Request is what a project's file asks for, read once, so that what is trusted is what was shown.
type Request struct {
	File   string
	Trust  Trust
	Grants []Grant

	place Place
	data  []byte
}

// A Grant is a setting of a project's file that needs trust, or that not even trust gets it.
type Grant struct {
	Setting
	Meaning string `json:"meaning,omitempty"` // none if it is left out
}

// Request reads the project's file.
func (p Place) Request() (*Request, error) {
	c, err := p.readSettings(policy.Daily)
	if err != nil {
		return nil, err
	} else if c.Trust == NoFile {
		return nil, fmt.Errorf("there is no %s to trust; %s writes one", c.project.Path, p.ProjectCommand("init"))
	}
	q := &Request{File: c.project.Path, Trust: c.Trust, Grants: []Grant{}, place: p, data: c.project.Data}
	for _, s := range c.Settings {
		if s.Origin != FromProject {
			continue
		}
		g := Grant{Setting: s}
		if s.LeftOut == "" {
			if err := p.checkSetting(s); err != nil {
				return nil, s.wrap(err)
			}
			g.Meaning = p.meaning(s)
		}
		if !s.narrows() {
			q.Grants = append(q.Grants, g)
		}
	}
	return q, nil
}

// Accept trusts the bytes that were read.
func (q *Request) Accept() error {
	err := q.place.trustBytes(q.data)
	if err == nil {
		q.Trust = Trusted
	}
	return err
}

// meaning says what a checked setting does, with its names as the gate and the host read them.
func (p Place) meaning(s Setting) string {
	switch s.Key {
	case config.Allow:
		if s.Value[0] == '@' {
			return "the room can reach the routes of the preset " + s.Value
		}
		return "the room can reach, and send the project to, " + config.Canonical(s.Value)
	case config.Include:
		return "the room can read your ignored or uncommitted files that match, and any secret in them"
	case config.Env:
		return "the variable is set in the room"
	case config.Mount:
		m, _ := p.parseMount(p.fromTop(s.Value))
		if m.Writable {
			return "the room can read and WRITE " + m.Source + " on this machine"
		}
		return "the room can read " + m.Source + " on this machine, and use any socket there"
	case config.Publish:
		return "the room serves that port on this machine's loopback"
	case config.HostPorts:
		return "the room can connect to that port of this machine"
	case config.Memory, config.CPUs, config.Pids, config.Timeout:
		return "a limit, in place of any in your own file"
	case config.Workspace:
		if mode.Name(s.Value).Traits().InPlace {
			return "a new room WRITES the project itself, with no review first"
		}
		return "where a new room's edits go"
	case config.Boundary:
		return "the kind of wall, in place of any in your own file, which may be stronger"
	case config.Image:
		return "this machine pulls that image, with your logins to its registry, and the room runs in it"
	case config.Disk:
		return "the size of a pod's disk or a virtual machine's new one, in place of any in your own file"
	case config.Ask:
		return "whether a request that no rule allows waits for your answer"
	case config.Nested:
		return "whether the room can make sandboxes of its own, which exposes more of the kernel"
	case config.CopyIgnored:
		return "whether large ignored folders are copied"
	}
	return ""
}
