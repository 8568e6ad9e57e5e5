// Package bench measures room against other programs, as ratios in one run:
//
//	go test ./bench -bench . -benchtime 200x
package bench

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agent-room/room/internal/lab"
)

func TestMain(m *testing.M) {
	lab.Main(m, lab.Build("./cmd/room", "./bench/load", "./bench/halt", "./internal/lab/cluster"), lab.MachineImage)
}

// smallRoom is a repository of 100 files whose room exists already.
func smallRoom(b *testing.B) *lab.User {
	u := lab.NewUser(b)
	for i := range 100 {
		u.Write(fmt.Sprintf("dir%d/file%d", i%10, i), strings.Repeat("text\n", 200))
	}
	u.Must("sh", "-ec", "git init -q; git add -A; git commit -qm one; room run true")
	return u
}

// BenchmarkVerify is the whole of room verify, beside one start.
func BenchmarkVerify(b *testing.B) {
	r := newRace(b, smallRoom(b))
	for b.Loop() {
		r.run("start", "room run true")
		r.run("verify", "room verify")
	}
	r.report("start", "verify")
}

// BenchmarkStart takes turns between the two, so that both meet the same load, and compares medians.
func BenchmarkStart(b *testing.B) {
	lab.Need(b, "bwrap")
	u := smallRoom(b)
	timed := func(command string) float64 {
		cmd, start := u.Command(strings.Fields(command)...), time.Now()
		if err := cmd.Run(); err != nil {
			b.Fatalf("%s: %v", command, err)
		}
		return float64(time.Since(start)) / float64(time.Millisecond)
	}
	var room, bwrap []float64
	for b.Loop() {
		room = append(room, timed("room run -- true"))
		bwrap = append(bwrap, timed("bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc true"))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(room), "room-ms")
	b.ReportMetric(median(bwrap), "bwrap-ms")
	b.ReportMetric(median(room)/median(bwrap), "times-bwrap")
}

// BenchmarkMemory adds up the supervisor and the guest of an idle room. RSS counts the program's pages in each; PSS shares them.
func BenchmarkMemory(b *testing.B) {
	u := smallRoom(b)
	var rss, pss []float64
	for b.Loop() {
		cmd := u.Command("room", "run", "sh", "-c", "echo up; read line; :")
		stdin, _ := cmd.StdinPipe()
		stdout, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			b.Fatal(err)
		}
		_, _ = bufio.NewReader(stdout).ReadString('\n')
		processes := append(lab.Processes("room:guest"), fmt.Sprint("/proc/", cmd.Process.Pid))
		if len(processes) != 2 {
			b.Fatalf("want a supervisor and a guest, found %v", processes)
		}
		rss, pss = append(rss, megabytes(processes, "status", "VmRSS:")), append(pss, megabytes(processes, "smaps_rollup", "Pss:"))
		stdin.Close()
		if err := cmd.Wait(); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(rss), "RSS-MB")
	if median(pss) > 0 {
		b.ReportMetric(median(pss), "PSS-MB")
	}
}

// megabytes sums a field of a file in /proc, or gives 0 if it cannot be read for every process.
func megabytes(processes []string, file, field string) (sum float64) {
	for _, dir := range processes {
		data, _ := os.ReadFile(dir + "/" + file)
		_, value, _ := strings.Cut(string(data), "\n"+field)
		var kibibytes float64
		if _, err := fmt.Sscan(value, &kibibytes); err != nil {
			return 0
		}
		sum += kibibytes * 1024 / 1e6
	}
	return sum
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
