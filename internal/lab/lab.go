// Package lab is where the tests run: a cleared environment, a scratch home, and a network that has
// only loopback. A test of a boundary that fails therefore reaches nothing but the test's own canaries,
// and all that a test starts ends with it.
package lab

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agent-room/room/internal/safefs"
)

// The test binary runs three times: outside to prepare, as the lab's PID 1, and for the tests.
const (
	stageVar = "ROOM_LAB_STAGE"
	dirVar   = "ROOM_LAB_DIR"
	rootVar  = "ROOM_LAB_MODULE"
)

// Every is set if tests that take a sample of slow cases are to try them all.
var Every = flag.Bool("every", false, "try all the slow cases, and not a sample")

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
	dir, err := makeDir()
	if err != nil {
		return 0, err
	}
	defer remove(dir)
	env := []string{
		stageVar + "=init", dirVar + "=" + dir, "HOME=" + dir + "/home", "TMPDIR=" + dir + "/tmp", "LANG=C.UTF-8", "CI=" + os.Getenv("CI"),
		"PATH=" + dir + "/stand-ins:" + dir + "/bin:" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1",
	}
	for _, name := range []string{"home", "tmp", "bin", "stand-ins", "small", "scant", "engines"} {
		if err := os.Mkdir(filepath.Join(dir, name), 0o755); err != nil {
			return 0, err
		}
	}
	for _, prepare := range append([]Preparation{writeStandIns}, preparations...) {
		more, err := prepare(dir)
		if err != nil {
			return 0, err
		}
		env = append(env, more...)
	}
	return isolate(env)
}

// StandIns is first on the lab's PATH, and has a script that fails for each tool that would look for the machine's own
// credentials. A room in which something may run one of those has to mount it.
func StandIns() string { return filepath.Join(Dir(), "stand-ins") }

func writeStandIns(dir string) ([]string, error) {
	const script = "#!/bin/sh\necho \"$0 is only the lab's stand-in\" >&2\nexit 1\n"
	for _, tool := range []string{"aws", "gcloud", "az", "security"} {
		if err := os.WriteFile(filepath.Join(dir, "stand-ins", tool), []byte(script), 0o755); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func again(env []string) *exec.Cmd {
	self, _ := os.Executable()
	return &exec.Cmd{Path: self, Args: os.Args, Env: env, Stdout: os.Stdout, Stderr: os.Stderr}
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

// ScantDisk is a filesystem that holds a few rooms, and whose blocks or inodes a test can soon use up.
func ScantDisk() string { return filepath.Join(Dir(), "scant") }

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
