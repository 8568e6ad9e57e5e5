package bench

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agent-room/room/internal/lab"
)

// goSource is a repository with some copies of Go's own source tree, packed as a clone would be.
func goSource(b *testing.B, copies int) *lab.User {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		b.Fatal(err)
	}
	u := lab.NewUser(b)
	u.Must("sh", "-ec", `for i in $(seq $1); do cp -r "$0/src/." src$i; done; chmod -R u+w .
		git init -q; git config gc.auto 0; git add -A; git commit -qm one; git gc -q; sleep 1; git status`, strings.TrimSpace(string(root)), fmt.Sprint(copies))
	return u
}

// A race times commands in turn, so that all meet the same load.
type race struct {
	*testing.B
	u          *lab.User
	times, rss map[string][]float64
}

func newRace(b *testing.B, u *lab.User) race {
	return race{b, u, map[string][]float64{}, map[string][]float64{}}
}

func (r race) run(name, command string) {
	cmd, start := r.u.Command(strings.Fields(command)...), time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		r.Fatalf("%s: %v: %s", command, err, out)
	}
	r.times[name] = append(r.times[name], float64(time.Since(start))/float64(time.Millisecond))
	r.rss[name] = append(r.rss[name], float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6)
}

// report gives each command's median, and its ratio to the first.
func (r race) report(against string, names ...string) {
	r.ReportMetric(0, "ns/op")
	r.ReportMetric(median(r.times[against]), against+"-ms")
	for _, name := range names {
		r.ReportMetric(median(r.times[name]), name+"-ms")
		r.ReportMetric(median(r.rss[name]), name+"-MB")
		r.ReportMetric(median(r.times[name])/median(r.times[against]), name+"/"+against)
	}
}

// BenchmarkWorkspace measures 11,000 files and ten times that. Nothing is removed until the end, and the
// disk is flushed before each copy: ext4 is slow to reuse fresh inodes, and one copy would pay for another's writing.
func BenchmarkWorkspace(b *testing.B) {
	for _, copies := range []int{1, 10} {
		b.Run(fmt.Sprint(copies, "x"), func(b *testing.B) {
			u, n := goSource(b, copies), 0
			b.Run("new", func(b *testing.B) {
				r := newRace(b, u)
				for b.Loop() {
					n++
					for _, c := range [][2]string{{"cp", "cp -a . ../copy%d"}, {"copy", "room run -n copy%d true"}, {"overlay", "room run -n overlay%d --workspace overlay true"}} {
						u.Must("sync", "-f", ".")
						r.run(c[0], fmt.Sprintf(c[1], n))
					}
				}
				r.report("cp", "copy", "overlay")
			})
			b.Run("again", func(b *testing.B) {
				u.Must("sh", "-ec", `room run sh -ec 'for f in src1/sort/*.go; do echo // >> $f; done'; sync -f .`)
				r := newRace(b, u)
				for b.Loop() {
					for range 5 {
						r.run("status", "git status")
						r.run("start", "room run true")
						r.run("diff", "room diff")
						if err := os.WriteFile(u.Project+"/src1/README.vendor", fmt.Append(nil, time.Now()), 0o644); err != nil {
							b.Fatal(err)
						}
						r.run("edited", "room run true")
					}
				}
				r.report("status", "start", "edited", "diff")
			})
		})
	}
}

// BenchmarkIgnored is a new room whose project is nearly all one ignored folder.
func BenchmarkIgnored(b *testing.B) {
	u := goSource(b, 1)
	u.Must("sh", "-ec", "rm -rf .git; mv src1 node_modules; echo node_modules > .gitignore; git init -q")
	r, n := newRace(b, u), 0
	for b.Loop() {
		n++
		for _, c := range [][2]string{{"cp", "cp -a . ../copy%d"}, {"lent", "room run -n copy%d true"}} {
			u.Must("sync", "-f", ".")
			r.run(c[0], fmt.Sprintf(c[1], n))
		}
	}
	r.report("cp", "lent")
}
