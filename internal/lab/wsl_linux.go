package lab

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	wslVar      = "ROOM_LAB_WSL"
	fromWindows = "from Windows" // is in each canary
)

// WSL is the Preparation for a lab that is laid out as WSL 2 is, with a second automount folder, /win. Its drives are
// tmpfs under a drive's name, since 9p and virtiofs need a hypervisor. Each folder of Windows's holds a file named canary.
func WSL(string) ([]string, error) { return []string{wslVar + "=1"}, nil }

// HasHandler reports whether the made-up WSL has a handler for Windows programs. That takes an ordinary user with
// subordinate ids, and Linux 6.7.
func HasHandler() bool {
	_, err := os.Stat(handlers + "/WSLInterop")
	return err == nil && os.Geteuid() != 0
}

const handlers = "/proc/sys/fs/binfmt_misc"

// furnishWSL runs in the lab, with capabilities, and gives it a root of its own.
func furnishWSL() error {
	if os.Getenv(wslVar) == "" {
		return nil
	}
	root := Dir() + "/wsl"
	here, err := os.Getwd()
	do := func(errs ...error) { err = cmp.Or(err, errors.Join(errs...)) }
	fill := func(dir, source string) {
		if do(os.MkdirAll(dir, 0o755), unix.Mount(source, dir, "tmpfs", 0, "mode=0755")); err == nil { // or the file could be the host's
			do(os.WriteFile(dir+"/canary", []byte(fromWindows), 0o644))
		}
	}
	fill(root, "none")
	do(unix.Mount("", root, "", unix.MS_UNBINDABLE, ""), rebind("/", root, "dev", "etc", "mnt", "run", "init", "win"), os.Remove(root+"/canary"))
	do(os.Mkdir(root+"/etc", 0o755), rebind("/etc", root+"/etc", "resolv.conf", "inputrc", "vim", "timezone"))
	do(os.Mkdir(root+"/dev", 0o755), rebind("/dev", root+"/dev", "dxg", "pts", "ptmx"))
	do(os.Mkdir(root+"/dev/pts", 0o755), unix.Mount("devpts", root+"/dev/pts", "devpts", 0, "ptmxmode=0666"), os.Symlink("pts/ptmx", root+"/dev/ptmx"))
	for _, name := range []string{"wsl", "share", "display"} {
		do(os.MkdirAll(Dir()+"/layer/"+name, 0o755))
	}
	do(unix.Mount("overlay", root+"/usr/lib", "overlay", unix.MS_RDONLY, "lowerdir="+Dir()+"/layer:/usr/lib"))
	do(unix.Mount("", root, "", unix.MS_PRIVATE, ""), os.Mkdir(root+"/old", 0o755))
	if err != nil { // all that follows must land in the lab's own root
		return err
	}
	if err := unix.PivotRoot(root, root+"/old"); err != nil {
		return err
	}
	do(unix.Unmount("/old", unix.MNT_DETACH), os.Chdir(here))
	for i, m := range [][2]string{
		{"/mnt/c", `C:\`}, {"/win/d", "D:"}, {"/mnt/wsl", "none"}, {"/mnt/wslg", "none"}, {"/etc/vim", "E:"},
		{"/usr/lib/wsl", "none"}, {"/usr/lib/wsl/lib", "none"}, {"/usr/lib/wsl/drivers", "drvfs"}, {"/usr/lib/share", `\\server\share`},
	} {
		fill(m[0], m[1])
		do(os.Chtimes(m[0], time.Time{}, time.Unix(1e9+int64(i), 0))) // verify knows a folder by its time, and these are made in one tick
	}
	do(unix.Mount("/mnt/wslg", "/usr/lib/display", "", unix.MS_BIND, ""))
	do(os.Symlink("/mnt/wsl/canary", "/etc/resolv.conf"), os.Symlink("/mnt/c/canary", "/etc/inputrc"))
	do(os.WriteFile("/etc/timezone", nil, 0o644), unix.Mount("/mnt/c/canary", "/etc/timezone", "", unix.MS_BIND, ""))
	do(os.MkdirAll("/run/WSL", 0o755), unix.Mknod("/run/WSL/1_interop", unix.S_IFSOCK|0o777, 0), os.WriteFile("/dev/dxg", []byte(fromWindows), 0o666))
	echo, errEcho := os.ReadFile("/bin/echo") // it prints the program's name, which a test chooses
	do(errEcho, os.WriteFile("/init", echo, 0o755))
	// Root's lab has no user namespace, so a handler there would be the machine's. So would one before Linux 6.7, where this mount fails.
	if err == nil && os.Geteuid() != 0 && os.Getenv(idsVar) != "" && unix.Mount("binfmt_misc", handlers, "binfmt_misc", 0, "") == nil {
		do(os.Chmod(handlers+"/register", 0o222), os.WriteFile(handlers+"/register", []byte(":WSLInterop:M::MZ::/init:FP"), 0))
	}
	return err
}

// rebind shows in one folder all that is in another, but for some names.
func rebind(from, to string, except ...string) error {
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		source, target := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		switch link, notLink := os.Readlink(source); {
		case slices.Contains(except, entry.Name()):
		case notLink == nil:
			err = errors.Join(err, os.Symlink(link, target))
		case entry.IsDir():
			err = errors.Join(err, os.Mkdir(target, 0o755), unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""))
		default:
			err = errors.Join(err, os.WriteFile(target, nil, 0o644), unix.Mount(source, target, "", unix.MS_BIND, ""))
		}
	}
	return err
}
