package settings

import (
	"errors"
	"fmt"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/workspace/mode"
	"github.com/agent-room/room/internal/wsl"
)

func parseMode(r raw) (mode.Name, error) {
	m, err := mode.Parse(r.Text)
	if err != nil {
		return "", malformed{err}
	}
	return m, nil
}

func parseRevision(r raw) (*string, error) { return new(r.Text), nil }

func modeMeaning(v Value) string {
	if v.parsed.Mode.Traits().EditsProject {
		return "a new room WRITES the project itself, with no review first"
	}
	return "where a new room's edits go"
}

// modeIsTaken says why a file's workspace gives way to the room's own or to what a flag needs, or returns "".
func modeIsTaken(in Input, flags Settings, v Value) string {
	switch {
	case in.Room.Exists:
		return "it is only for new rooms"
	case flags.From != nil, flags.Nested && v.parsed.Mode.Traits().EditsProject:
		return "a flag needs a copy"
	}
	return ""
}

// checkMode refuses a mode that this system, the room or another setting rules out.
func checkMode(in Input, s Settings) error {
	switch traits := s.Mode.Traits(); {
	case traits.SharesFiles && posix.Mac:
		return fmt.Errorf("--workspace %s needs the mounts of Linux; on macOS use copy, which APFS makes of clones", s.Mode)
	case traits.SharesFiles && windows().OnDrive(in.Root):
		return fmt.Errorf("on a Windows drive a file has several names, so with --workspace %s a room could reach .git and hidden files; use another room with -n NAME --workspace copy, or move the project into Linux", s.Mode)
	case in.Room.Mode != "" && in.Room.Mode != s.Mode:
		return in.Room.fixed(keyWorkspace, string(in.Room.Mode))
	case traits.SharesFiles && s.From != nil:
		return fmt.Errorf("--from needs a copy, and a room with --workspace %s has the project's own files; drop one of the two, or use another room with -n NAME", s.Mode)
	case traits.EditsProject && s.Nested && s.Sources.hasFlag(keyNested):
		return errors.New("a direct room cannot have --nested: from a sandbox of its own it could move the project's .git aside; drop the flag, or use --workspace copy")
	}
	return nil
}

// windows describes the WSL host, if this is one. A run is refused elsewhere if that cannot be found out.
func windows() wsl.Host {
	host, _ := wsl.Here()
	return host
}
