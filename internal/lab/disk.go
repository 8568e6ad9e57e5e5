package lab

import (
	"path/filepath"
	"testing"
)

// LoopDisk mounts a new filesystem of a kind, in the lab's own mount namespace. It needs root.
func LoopDisk(t testing.TB, u *User, kind string) string {
	t.Helper()
	dir := filepath.Join(u.Home, kind)
	const script = `PATH=$PATH:/usr/sbin:/sbin; truncate -s 4G "$0.img"; mkfs.$1 -q "$0.img"; mkdir "$0"; mount -o loop "$0.img" "$0"`
	if result := u.Try("sh", "-ec", script, dir, kind); result.Status != 0 {
		Missing(t, "cannot make a "+kind+" loop file: "+result.Stderr)
	}
	t.Cleanup(func() { u.Try("umount", dir) })
	return dir
}
