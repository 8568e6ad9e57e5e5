// Package lab is where the tests run: a cleared environment, a scratch home, and a network that has
// only loopback. A test of a wall that fails therefore reaches nothing but the test's own canaries,
// and all that a test starts ends with it.
package lab

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/safefs"
)

// The test binary runs three times: outside to prepare, as the lab's PID 1, and for the tests.
const (
	stageVar = "ROOM_LAB_STAGE"
	dirVar   = "ROOM_LAB_DIR"
	rootVar  = "ROOM_LAB_MODULE"
)

// A Preparation runs before the lab is entered, with the user's network and caches. It returns
// variables for the tests.
type Preparation func(dir string) ([]string, error)

// Main is TestMain for a package whose tests start the product or open sockets.
func Main(m *testing.M, preparations ...Preparation) {
	var status int
	var err error
	switch os.Getenv(stageVar) {
	case "":
		flag.Parse()
		status, err = enter(preparations)
	case "init":
		status, err = initialise()
	default:
		status = m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		status = 1
	}
	os.Exit(status)
}

func enter(preparations []Preparation) (int, error) {
	dir, err := os.MkdirTemp("", "room-lab-")
	if err != nil {
		return 0, err
	}
	defer remove(dir)
	env := []string{
		stageVar + "=init", dirVar + "=" + dir, "HOME=" + dir + "/home", "TMPDIR=" + dir + "/tmp", "LANG=C.UTF-8", "CI=" + os.Getenv("CI"),
		"PATH=" + dir + "/bin:" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1",
	}
	for _, name := range []string{"home", "tmp", "bin", "small", "engines"} {
		if err := os.Mkdir(filepath.Join(dir, name), 0o755); err != nil {
			return 0, err
		}
	}
	for _, prepare := range preparations {
		more, err := prepare(dir)
		if err != nil {
			return 0, err
		}
		env = append(env, more...)
	}
	attr := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWIPC, Pdeathsig: unix.SIGKILL}
	first, count := subordinates()
	switch {
	case os.Geteuid() == 0: // root stays real, because real root is what the boundary must hold for
		count = 0
	case count < 2:
		count = 0
		InUserNamespace(attr, unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN)
	default:
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_CHOWN, unix.CAP_FOWNER}
		env = append(env, fmt.Sprint(idsVar, "=", count))
	}
	runtime.LockOSThread() // for Pdeathsig
	cmd := again(env)
	cmd.SysProcAttr = attr
	mapped, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil && count > 0 {
		if err := mapIDs(cmd.Process.Pid, first, count); err != nil {
			return 0, errors.Join(err, cmd.Process.Kill())
		}
	}
	if err == nil {
		mapped.Close()
		err = cmd.Wait()
	}
	if cmd.ProcessState != nil && cmd.ProcessState.ExitCode() != statusNoLab {
		return cmd.ProcessState.ExitCode(), nil
	}
	if os.Getenv("CI") != "" {
		return 0, fmt.Errorf("cannot make namespaces: %w", err)
	}
	fmt.Printf("SKIP: these tests need user namespaces, which this machine denies (%v); see docs/security.md\n", err)
	return 0, nil
}

// InUserNamespace adds a user namespace in which the caller keeps its ids and has the given capabilities.
func InUserNamespace(attr *syscall.SysProcAttr, capabilities ...uintptr) {
	attr.Cloneflags |= unix.CLONE_NEWUSER
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	attr.AmbientCaps = capabilities
}

func again(env []string) *exec.Cmd {
	self, _ := os.Executable()
	return &exec.Cmd{Path: self, Args: os.Args, Env: env, Stdout: os.Stdout, Stderr: os.Stderr}
}

const statusNoLab = 99

func initialise() (int, error) {
	_, _ = io.Copy(io.Discard, os.Stdin) // until the ids are mapped
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return statusNoLab, nil //nolint:nilerr // enter reports it
	}
	if err := errors.Join(
		unix.Mount("proc", "/proc", "proc", 0, ""),
		unix.Mount("tmpfs", SmallDisk(), "tmpfs", 0, "size=2m"),
		raiseLoopback(),
		furnishEngines(),
	); err != nil {
		return 0, err
	}
	runtime.LockOSThread() // the child comes from this thread, and so gets no capabilities
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return 0, err
	}
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP) // or under nohup, all that a test starts would ignore it
	os.Setenv(stageVar, "test")
	cmd := again(os.Environ())
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	for { // reap orphans too
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if pid == cmd.Process.Pid {
			return status.ExitStatus(), nil
		}
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, err
		}
	}
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	lo, _ := unix.NewIfreq("lo")
	lo.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo)
}

// remove also takes read-only folders.
func remove(path string) {
	if parent, err := safefs.Open(filepath.Dir(path)); err == nil {
		_ = parent.RemoveAll(filepath.Base(path))
		parent.Close()
	}
}

// SmallDisk is a filesystem of 2 MB, mounted below Dir.
func SmallDisk() string { return filepath.Join(Dir(), "small") }

// Dir is the lab's own folder.
func Dir() string { return os.Getenv(dirVar) }

// Missing ends a test that cannot run here: a skip on a user's machine, and a failure in CI.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Need is Missing unless the programs are among the system's tools, where a room sees them.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if !slices.ContainsFunc([]string{"/usr/local/bin/", "/usr/bin/", "/bin/"}, func(dir string) bool {
			_, err := exec.LookPath(dir + program)
			return err == nil
		}) {
			Missing(t, program+" is not installed in /usr")
		}
	}
}
