package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Rootless Podman needs ids besides the user's, and a setuid newuidmap to map them. In a user namespace the machine's
// is no longer setuid. So an ordinary user's lab is made as a rootless container is: their first subordinate id is its
// root, which owns a copy of newuidmap, and the rest are theirs again inside.

// The first of them, inside.
const firstSubordinate = 1 << 30

var idKinds = []string{"uid", "gid"}

// subordinates gives the first subordinate uid and gid of this user, and how many of both there are at least.
func subordinates() (first [2]int, count int) {
	me, err := user.Current()
	for i, kind := range idKinds {
		list, _ := os.ReadFile("/etc/sub" + kind) // then there are none
		if _, missing := exec.LookPath("new" + kind + "map"); err != nil || missing != nil {
			return first, 0
		}
		var n int
		_, entry, _ := strings.Cut("\n"+string(list), "\n"+me.Username+":")
		if _, err := fmt.Sscanf(entry, "%d:%d", &first[i], &n); err != nil {
			return first, 0
		}
		if i == 0 || n < count {
			count = n
		}
	}
	return first, count
}

// mapIDs writes the maps of a lab that has been started.
func mapIDs(pid int, first [2]int, count int) error {
	for i, own := range []int{os.Geteuid(), os.Getegid()} {
		args := strings.Fields(fmt.Sprintln(pid, 0, first[i], 1, own, own, 1, firstSubordinate, first[i]+1, count-1))
		if out, err := exec.Command("new"+idKinds[i]+"map", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
	return nil
}

// furnishEngines runs in the lab, with capabilities.
func furnishEngines() error {
	err := errors.Join(
		unix.Mount("tmpfs", Engines(), "tmpfs", 0, "mode=0755"),
		unix.Mount("tmpfs", "/dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, ""), // Podman's locks are there
		os.Mkdir(Engines()+"/run", 0o700),
		os.WriteFile(Engines()+"/storage.conf", fmt.Appendf(nil, "[storage]\ndriver = 'overlay'\nrootless_storage_path = '%s/images'\nrunroot = '%[1]s/run/containers'\n", Engines()), 0o644),
	)
	count, _ := strconv.Atoi(os.Getenv(idsVar))
	if count == 0 || err != nil {
		return err
	}
	me, err := user.Current()
	if err != nil {
		return err
	}
	for _, kind := range idKinds {
		name, list := "new"+kind+"map", Engines()+"/sub"+kind
		original, _ := exec.LookPath(name)
		program, readErr := os.ReadFile(original)
		copied := filepath.Join(Engines(), name)
		err = errors.Join(err, readErr,
			os.WriteFile(copied, program, 0o755), os.Chown(copied, 0, 0), unix.Chmod(copied, unix.S_ISUID|0o755),
			os.Symlink(copied, filepath.Join(Dir(), "bin", name)),
			os.WriteFile(list, fmt.Appendf(nil, "%s:%d:%d\n", me.Username, firstSubordinate, count-1), 0o644),
			unix.Mount(list, "/etc/sub"+kind, "", unix.MS_BIND, ""),
		)
	}
	return err
}
