package conformance

import (
	"os"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// Each runtime is runc behind a script. The second leaves the room in the host's IPC namespace, which only verify looks at.
func TestPromise6UnprovenWallsAreVerifiedFirst(t *testing.T) {
	t.Parallel()
	s := newSubject(t, "container").with("--nested=false")
	lab.Need(s, "python3")
	runtime := func(name, edit string) subject {
		path := s.Write("../runtimes/"+name, `#!/bin/sh
			for word; do test "$last" != --bundle || /usr/bin/python3 -c "
import json, sys
spec = json.load(open(sys.argv[1]))
`+edit+`
json.dump(spec, open(sys.argv[1], 'w'))" "$word/config.json"; last=$word; done
			PATH=/usr/sbin:/usr/bin exec runc "$@"`)
		if err := os.Chmod(path, 0o755); err != nil {
			t.Fatal(err)
		}
		return s.with("--runtime", path, "--mount", s.Home+":/home-too") // which would break checks, and is the user's choice
	}
	sound := runtime("sound", "")
	for _, first := range []bool{true, false} {
		got := s.Try(append(append([]string{"room", "run"}, sound.flags...), "echo", "ran")...)
		if got.Stdout != "ran\n" || strings.Contains(got.Stderr, "was verified first") != first {
			t.Errorf("got %+v", got)
		}
	}
	s.Must("room", "rm")
	leaky := runtime("leaky", `spec['linux']['namespaces'] = [n for n in spec['linux']['namespaces'] if n['type'] != 'ipc']; spec['mounts'] = [m for m in spec['mounts'] if m['type'] != 'mqueue']`)
	s.refused(s.Try(leaky.inRoom("echo", "ran")...), "breaks room's promises", "shared-memory", "room verify")
}
