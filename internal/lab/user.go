package lab

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agent-room/room/internal/posix"
)

// Build compiles packages of this module, statically, onto the lab's PATH. They are stripped, since each machine and pod is sent them.
func Build(packages ...string) Preparation {
	return func(dir string) ([]string, error) {
		module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
		if err != nil {
			return nil, fmt.Errorf("finding the module: %w", err)
		}
		cmd := exec.Command("go", append([]string{"build", "-ldflags=-s", "-o", dir + "/bin/"}, packages...)...)
		cmd.Dir, cmd.Env, cmd.Stderr = strings.TrimSpace(string(module)), append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		return []string{rootVar + "=" + cmd.Dir}, cmd.Run()
	}
}

// Go caches a test's result by the files that the test looked at, and knows nothing of what Build compiled.
var noteSources = sync.OnceFunc(func() {
	for _, top := range []string{"cmd", "internal"} {
		_ = filepath.WalkDir(filepath.Join(os.Getenv(rootVar), top), func(path string, _ fs.DirEntry, _ error) error {
			_, _ = os.Stat(path)
			return nil
		})
	}
})

// Patience is how long a test waits for something that should happen at once. It measures nothing.
const Patience = 60 * time.Second

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// A User has a scratch home with a git identity and one project, in which commands start.
type User struct {
	t             testing.TB
	Home, Project string
	Env           []string
}

// NewUser makes a user whose project is an empty folder.
func NewUser(t testing.TB) *User {
	t.Helper()
	if os.Getenv(rootVar) != "" {
		noteSources()
	}
	home, err := os.MkdirTemp(filepath.Join(Dir(), "tmp"), "home")
	if err != nil || Dir() == "" {
		t.Fatalf("not in a lab: %v", err)
	}
	t.Cleanup(func() { remove(home) })
	u := &User{t: t, Home: home, Project: filepath.Join(home, "project")}
	u.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8", "TERM=xterm", "GIT_CONFIG_NOSYSTEM=1"}
	u.Env = append(u.Env, EngineEnv()...)
	u.Env = append(u.Env, imagesVar+"="+Images())
	u.Write("../.gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n")
	if err := os.Mkdir(u.Project, 0o755); err != nil {
		t.Fatal(err)
	}
	return u
}

// Write makes a file, relative to the project, and returns its path.
func (u *User) Write(name, content string) string {
	u.t.Helper()
	path := filepath.Join(u.Project, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		u.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		u.t.Fatal(err)
	}
	return path
}

// Command prepares a command that is killed if it outlasts the test.
func (u *User) Command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 3*Patience)
	u.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = u.Project, u.Env, Patience
	return cmd
}

// A Result is how a command ended.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// Finish runs a prepared command.
func (u *User) Finish(cmd *exec.Cmd) Result {
	u.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		u.t.Fatal(err)
	}
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Try runs a command.
func (u *User) Try(args ...string) Result {
	u.t.Helper()
	return u.Finish(u.Command(args...))
}

// Must runs a command that has to succeed, and returns its output.
func (u *User) Must(args ...string) string {
	u.t.Helper()
	result := u.Try(args...)
	if result.Status != 0 {
		u.t.Fatalf("%q: status %d\n%.80q\n%s", args, result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Processes lists the processes of the lab whose command line holds marker.
func Processes(marker string) []string {
	var found []string
	for _, pid := range posix.PIDs() {
		if line, _ := posix.Arguments(pid); bytes.Contains(line, []byte(marker)) {
			found = append(found, fmt.Sprint("/proc/", pid))
		}
	}
	return found
}

// Descendants lists a process's children, theirs, and so on.
func Descendants(parent int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprint("/proc/", parent, "/task/*/children"))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(child)
			pids = slices.Concat(pids, []int{pid}, Descendants(pid))
		}
	}
	return pids
}
