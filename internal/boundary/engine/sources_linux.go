package engine

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/rootmount"
)

// identifySources gives, by target, the file that each mount with NoLinks has to show. An engine follows links, so the
// entry stage checks what it got. Under another kernel files have other numbers, and only a link that is there now is found.
func (r *Run) identifySources() (map[string]fileID, error) {
	files := map[string]fileID{}
	for _, m := range rootmount.Visible(r.Request.Mounts) {
		if !m.NoLinks {
			continue
		}
		fd, err := rootmount.OpenSource(m)
		if err != nil {
			return nil, err
		}
		var st unix.Stat_t
		err = unix.Fstat(fd, &st)
		unix.Close(fd)
		if err != nil {
			return nil, err
		}
		if r.Native && slices.ContainsFunc(r.Mounts, func(asked boundary.Mount) bool { return asked.Target == m.Target }) { // Otherwise the room gets a copy.
			files[m.Target] = fileID{st.Dev, st.Ino}
		}
	}
	return files, nil
}

func inspectSources(files map[string]fileID) error {
	for target, want := range files {
		var st unix.Stat_t
		if unix.Stat(target, &st) != nil || (fileID{st.Dev, st.Ino}) != want {
			return rootmount.ReplacedError(target)
		}
	}
	return nil
}
