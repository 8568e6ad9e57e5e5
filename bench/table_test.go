package bench

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agent-room/room/internal/lab"
)

// BenchmarkTable prints each of room's targets with its figure, and those of the peers that are installed.
func BenchmarkTable(b *testing.B) {
	lab.Need(b, "bwrap")
	rows := slices.Concat(startRows(b), copyRows(b, 1, "11,000"), copyRows(b, 10, "110,000"), gateRows(b))
	fmt.Println("\n| what | room | target | peers |\n|---|---|---|---|")
	for _, r := range rows {
		bound := map[bool]string{true: "at least", false: "at most"}[r.atLeast]
		verdict := map[bool]string{true: "", false: ": **missed**"}[r.figure == r.target || (r.figure > r.target) == r.atLeast]
		fmt.Printf("| %s | %s | %s %v%s | %s |\n", r.what, rounded(r.figure), bound, r.target, verdict, strings.Join(r.peers, ", "))
	}
	b.ReportMetric(0, "ns/op")
}

type row struct {
	what           string
	figure, target float64
	atLeast        bool
	peers          []string
}

func rounded(figure float64) string {
	if figure < 1 {
		return fmt.Sprintf("%.2f", figure)
	}
	return fmt.Sprintf("%.1f", figure)
}

// add takes room's figure, or a peer's.
func (r *row) add(name string, figure float64, remark string) {
	if name == "room" {
		r.figure = figure
	} else {
		r.peers = append(r.peers, name+" "+rounded(figure)+remark)
	}
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// A sandbox is the words that go before a command.
type sandbox struct{ name, prefix string }

func sandboxes(u *lab.User) []sandbox {
	all := []sandbox{{"room", "room run"}, {"bwrap", "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc"}}
	if installed("podman") && os.Geteuid() != 0 {
		all = append(all, sandbox{"podman", strings.Join(barePodman(u), " ")})
	}
	if installed("srt") {
		all = append(all, sandbox{"srt", "srt --settings " + u.Write("../srt.json",
			`{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`) + " --"})
	}
	return all
}

func startRows(b *testing.B) []row {
	const many = 50
	u := smallRoom(b)
	all, r := sandboxes(u), newRace(b, u)
	for range 30 {
		for _, s := range all {
			time.Sleep(50 * time.Millisecond) // the kernel clears away the last one's namespaces after it has ended
			r.run(s.name, s.prefix+" /bin/true")
		}
	}
	start := row{what: fmt.Sprintf("`room run true` in an existing room of 100 files (%.0f ms), times bwrap", median(r.times["room"])), target: 4}
	idle, crowd := row{what: "an idle room, all processes, MB of PSS", target: 15}, row{what: "fifty new rooms at once in one project, seconds until all run", target: 2}
	shared := row{what: "the same, as one of fifty", target: 15}
	for _, s := range all {
		if s.name != "bwrap" {
			start.add(s.name, r.ratio(s.name, "bwrap"), "")
		}
		hold(u, s, 1, func(_ int, first *exec.Cmd) {
			time.Sleep(3 * time.Second)
			if s.name != "podman" { // whose processes leave its family
				idle.add(s.name, megabytesOf(b, first), "")
			}
		})
		began := time.Now()
		hold(u, s, many, func(up int, first *exec.Cmd) {
			if up < many && s.name == "room" {
				b.Errorf("only %d rooms have started", up)
			}
			crowd.add(s.name, time.Since(began).Seconds(), map[bool]string{true: fmt.Sprintf(" (only %d start)", up)}[up < many])
			if s.name != "podman" && up == many {
				shared.add(s.name, megabytesOf(b, first), "")
			}
		})
	}
	return []row{start, idle, shared, crowd}
}

// hold starts sandboxes at once, and calls f when each has its command running or has failed.
func hold(u *lab.User, s sandbox, count int, f func(up int, first *exec.Cmd)) {
	var starting sync.WaitGroup
	var up atomic.Int32
	commands, inputs := make([]*exec.Cmd, count), make([]io.Closer, count)
	for i := range count {
		args := strings.Fields(s.prefix)
		if s.name == "room" && count > 1 {
			args = append(args, "-n", fmt.Sprint("r", i))
		}
		commands[i] = u.Command(append(args, "/bin/cat")...)
		in, _ := commands[i].StdinPipe()
		out, _ := commands[i].StdoutPipe()
		inputs[i] = in
		starting.Go(func() {
			_ = commands[i].Start() // or there is no answer
			fmt.Fprintln(in)
			if _, err := bufio.NewReader(out).ReadByte(); err == nil {
				up.Add(1)
			}
		})
	}
	starting.Wait()
	f(int(up.Load()), commands[0])
	for i, cmd := range commands {
		inputs[i].Close()
		_ = cmd.Wait() // a failure has been counted
	}
}

// megabytesOf is the PSS of a command and its descendants.
func megabytesOf(b *testing.B, cmd *exec.Cmd) (sum float64) {
	for _, pid := range append(lab.Descendants(cmd.Process.Pid), cmd.Process.Pid) {
		data, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/smaps_rollup"))
		_, value, _ := strings.Cut(string(data), "\nPss:")
		var kibibytes float64
		if _, err := fmt.Sscan(value, &kibibytes); err != nil {
			b.Fatalf("the memory of %d cannot be read: %v", pid, err)
		}
		sum += kibibytes * 1024 / 1e6
	}
	return sum
}

func copyRows(b *testing.B, copies int, files string) []row {
	r := newRace(b, goSource(b, copies))
	for range 3 {
		r.copies("copy", "worktree")
	}
	r.u.Must("sh", "-ec", "room run true; sync -f .")
	for range 15 {
		r.run("status", "git status")
		r.run("again", "room run true")
	}
	fresh := row{what: fmt.Sprintf("a new room of %s files (%.1f s), times `cp -a`", files, median(r.times["copy"])/1000), figure: r.ratio("copy", "cp"), target: 0.5}
	fresh.add("`git worktree add`", r.ratio("worktree", "cp"), "")
	return []row{fresh, {what: fmt.Sprintf("starting it again (%.0f ms), times `git status`", median(r.times["again"])), figure: r.ratio("again", "status"), target: 3}}
}

func gateRows(b *testing.B) (rows []row) {
	ways, takeTurns := waysToMock(b)
	for range 7 {
		takeTurns(false)
	}
	for _, kind := range []struct {
		name, what     string
		bulk, requests float64
	}{{"tunnel", "a tunnel", 0.7, 0.5}, {"secret", "terminated with a secret", 0.35, 0.25}} {
		bulk := row{what: fmt.Sprintf("%s, bulk, of direct (%.0f MB/s)", kind.what, median(ways[0].bulk)), target: kind.bulk, atLeast: true}
		requests := row{what: fmt.Sprintf("%s, keep-alive requests, of direct (%.0f a second)", kind.what, median(ways[0].requests)), target: kind.requests, atLeast: true}
		for _, w := range ways {
			if name := map[string]string{kind.name: "room", "srt-" + kind.name: "srt"}[w.name]; name != "" {
				bulk.add(name, median(w.bulk)/median(ways[0].bulk), "")
				requests.add(name, median(w.requests)/median(ways[0].requests), "")
			}
		}
		rows = append(rows, bulk, requests)
	}
	return rows
}
