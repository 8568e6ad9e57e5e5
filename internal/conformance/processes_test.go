package conformance

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/confine"
	"github.com/agent-room/room/internal/lab"
)

// withFiles runs commands with a file left open, as a shell may.
func withFiles(s subject, file *os.File) func(*exec.Cmd) lab.Result {
	return func(cmd *exec.Cmd) lab.Result {
		cmd.ExtraFiles = slices.Repeat([]*os.File{file}, 8)
		return s.Finish(cmd)
	}
}

func TestPromise3HostProcessesAreOutOfReach(t *testing.T) {
	each(t, func(s subject) {
		// A room's own processes and threads have the low numbers.
		canary := s.Command("sleep", "600")
		for {
			canary.Args[0] = "canary-" + rand.Text()
			if err := canary.Start(); err != nil {
				s.Fatal(err)
			}
			if canary.Process.Pid > 100 {
				break
			}
			_ = canary.Process.Kill()
			_ = canary.Wait()
			canary = s.Command("sleep", "600")
		}
		s.wall("process", canary.Args[0])
		s.wall("signal", strconv.Itoa(canary.Process.Pid))
	})
}

func TestPromise3TheGuestIsOutOfReach(t *testing.T) {
	each(t, func(s subject) {
		s.kernelWall("parent-memory")
		if s.boundary == "vm" { // whose root may do as it likes with the guest, which promise 8 allows for
			return
		}
		// Landlock would hide the loss of this layer: the files of an undumpable process belong to root.
		if os.Geteuid() != 0 {
			s.shell("test -O /proc/self/environ; test ! -O /proc/1/environ")
		}
		if confine.Scoped() && !all.Traits(s.boundary).OwnKernel {
			s.wall("signal-parent")
		}
		// One of its threads is in the workload's Landlock domain.
		if got := s.shell("for t in /proc/1/task/*; do for f in mem environ fd/2; do ! (: < $t/$f) || echo $t/$f; done; done"); got != "" {
			s.Errorf("the room opened %s", got)
		}
		signals := "TERM INT HUP QUIT ABRT SEGV STOP KILL"
		if s.boundary == "gvisor" { // whose kernel does not shield PID 1 from the last two, so a room can end itself
			signals = strings.TrimSuffix(signals, " STOP KILL")
			if got := s.Try(s.inRoom("sh", "-c", "kill -KILL 1; sleep 600")...); got.Status != 125 {
				s.Errorf("after the end of PID 1: %+v", got)
			}
		}
		if got := s.shell("for signal in " + signals + "; do for t in $(ls /proc/1/task); do kill -$signal $t || :; done; done; sleep 0.1; echo alive"); got != "alive\n" {
			s.Errorf("after signals to PID 1: %q", got)
		}
	})
}

func TestPromise3HostSocketsAndMemoryAreOutOfReach(t *testing.T) {
	each(t, func(s subject) {
		s.walls([]string{"unix", s.echoCanary("unix", filepath.Join(s.Home, "agent.sock"))}, []string{"unix", s.echoCanary("unix", "@canary-"+rand.Text())},
			[]string{"shared-memory", strconv.Itoa(s.sharedMemoryCanary())})
	})
}

func (s subject) sharedMemoryCanary() int {
	for key := 1; ; key++ {
		if id, err := unix.SysvShmGet(key, 4096, unix.IPC_CREAT|unix.IPC_EXCL|0o600); err == nil {
			s.Cleanup(func() { _, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil) })
			return key
		} else if key > 16 {
			s.Fatal(err)
		}
	}
}

func TestPromise3KeyringsAreOutOfReach(t *testing.T) {
	each(t, func(s subject) { s.kernelWall("keyring") })
}
func TestPromise3NoPrivilege(t *testing.T) { each(t, func(s subject) { s.kernelWall("privilege") }) }
func TestPromise3NoIOURing(t *testing.T)   { each(t, func(s subject) { s.kernelWall("io_uring") }) }

func TestPromise3NestingIsAsAsked(t *testing.T) {
	both(t, func(s subject) {
		if slices.Contains(s.flags, "--nested=false") {
			s.wall("namespace")
			return
		}
		lab.Need(s, "bwrap")
		if s.boundary == "gvisor" { // which lacks calls that bubblewrap needs
			s.shell("unshare --user --map-root-user --pid --net --fork --mount-proc true")
			return
		}
		fresh := "--proc /proc"
		if s.boundary == "kubernetes" { // whose runtime covers parts of /proc, so that the kernel allows no other
			fresh = ""
		}
		s.shell("bwrap --unshare-user --unshare-pid --unshare-net --ro-bind / / " + fresh + " true")
	})
}

// onTerminal runs commands with a terminal as their controlling one. DEVICE in an argument stands for its number.
func onTerminal(s subject) func(*exec.Cmd) lab.Result {
	return func(cmd *exec.Cmd) lab.Result {
		const script = `for word; do shift; set -- "$@" "$(echo "$word" | sed "s/DEVICE/$device/")"; done; "$@"; echo "status $?."`
		screen := s.Screen(s.Command(append([]string{"sh", "-c", `device=$(stat -L -c '%d %r' /dev/stdin); ` + script, "sh"}, cmd.Args...)...))
		output := screen.Expect(`status \d+\.`)
		var result lab.Result
		result.Stdout, output, _ = strings.Cut(output, "status ")
		if _, err := fmt.Sscanf(output, "%d.", &result.Status); err != nil {
			s.Fatal(err)
		}
		return result
	}
}

func TestPromise3TheTerminalIsNotTheUsers(t *testing.T) {
	each(t, func(s subject) { s.wallVia(onTerminal(s), "terminal", "DEVICE") })
}

func TestPromise3KeysForAPipelineAreNotTheRooms(t *testing.T) {
	each(t, func(s subject) {
		const reader = `'echo ready$?; read x; echo "read=$x."' | cat` + "\r"
		screen := s.atPrompt()
		screen.Type("bash -c " + reader)
		screen.Expect("ready0")
		screen.Type("canary\r")
		screen.Expect("read=canary.\r\nhost> ")
		screen.Type("inside " + reader)
		screen.Expect("ready0\r\nread=.\r\nhost> ")
	})
}

func TestPromise3NoTypingIntoATerminal(t *testing.T) {
	// Root in a machine can type into that machine's terminals, none of which is the user's.
	where(t, func(boundary string, nested bool) bool { return boundary == "process" || nested && boundary != "vm" }, func(s subject) { s.wallVia(onTerminal(s), "type") })
}

// daemon starts a process that leaves its session and ignores polite signals, then runs the rest of the script.
func (s subject) daemon(wrap func(...string) []string, rest string) (cmd *exec.Cmd, alive func() bool) {
	marker := "survivor-" + rand.Text()
	s.Write("daemon.sh", "trap '' TERM HUP INT; echo started; exec >/dev/null 2>&1; while test ! -e stop; do sleep 0.05; done")
	cmd = s.Command(wrap("sh", "-c", `setsid sh daemon.sh "survivor-$0" & `+rest, strings.TrimPrefix(marker, "survivor-"))...)
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		s.Fatal(err)
	}
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	// The host sees none of the processes in gVisor or a machine, only the kernel that holds them.
	kernels := slices.DeleteFunc(slices.Concat(lab.Processes("runsc-sandbox"), lab.Processes("qemu-system"), lab.Processes("room:porter")), func(dir string) bool { return !slices.Contains(lab.Descendants(cmd.Process.Pid), pidOf(dir)) })
	alive = func() bool {
		return len(lab.Processes(marker)) > 0 || slices.ContainsFunc(kernels, func(dir string) bool { return syscall.Kill(pidOf(dir), 0) == nil })
	}
	if line != "started\n" || !alive() {
		s.Fatalf("the daemon did not start: %q", line)
	}
	stdin.Close()
	return cmd, alive
}

func TestPromise3NothingOutlivesTheRoom(t *testing.T) {
	each(t, func(s subject) {
		cmd, alive := s.daemon(func(args ...string) []string { return args }, "read line; :")
		if err := cmd.Wait(); err != nil || !alive() {
			s.Fatalf("with no wall the daemon did not survive: %v", err)
		}
		stop := s.Write("stop", "")
		lab.Eventually(s, "the control to end", func() bool { return !alive() })
		os.Remove(stop)

		cmd, alive = s.daemon(s.inRoom, "read line; :")
		if err := cmd.Wait(); err != nil || alive() {
			s.Errorf("after a normal exit (%v), the daemon is left", err)
		}

		cmd, alive = s.daemon(s.inRoom, "sleep 600")
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 128+15 || alive() {
			s.Errorf("after SIGTERM: %v, and the daemon is alive: %v", cmd.ProcessState, alive())
		}

		cmd, alive = s.daemon(s.inRoom, "sleep 600")
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		lab.Eventually(s, "the room to end with its supervisor", func() bool { return !alive() })
		s.shell("true")
	})
}
