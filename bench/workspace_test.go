package bench

import (
	"cmp"
	"crypto/rand"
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
	u               *lab.User
	times, cpu, rss map[string][]float64
}

func newRace(b *testing.B, u *lab.User) race {
	return race{b, u, map[string][]float64{}, map[string][]float64{}, map[string][]float64{}}
}

func (r race) run(name, command string) {
	cmd, start := r.u.Command(strings.Fields(command)...), time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		r.Fatalf("%s: %v: %s", command, err, out)
	}
	r.times[name] = append(r.times[name], float64(time.Since(start))/float64(time.Millisecond))
	r.cpu[name] = append(r.cpu[name], float64(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())/float64(time.Millisecond))
	r.rss[name] = append(r.rss[name], float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6)
}

// report gives each command's median, and its ratio to the first.
func (r race) report(against string, names ...string) {
	r.ReportMetric(0, "ns/op")
	r.ReportMetric(median(r.times[against]), against+"-ms")
	for _, name := range names {
		r.ReportMetric(median(r.times[name]), name+"-ms")
		r.ReportMetric(median(r.rss[name]), name+"-MB")
		r.ReportMetric(r.ratio(name, against), name+"/"+against)
	}
}

func (r race) ratio(name, against string) float64 {
	return median(r.times[name]) / median(r.times[against])
}

// copies makes one with cp and one in each other way. It removes nothing, and flushes the disk before each: ext4 is slow to
// reuse fresh inodes, and one copy would pay for another's writing.
func (r race) copies(ways ...string) {
	for _, way := range append([]string{"cp"}, ways...) {
		name := strings.ToLower(rand.Text())
		command := map[string]string{"cp": "cp -a . ../" + name, "worktree": "git worktree add -q --detach ../" + name}[way]
		r.u.Must("sync", "-f", ".")
		r.run(way, cmp.Or(command, "room run -n "+name+" --workspace "+way+" true"))
	}
}

func newRooms(b *testing.B, u *lab.User, modes ...string) {
	r := newRace(b, u)
	for b.Loop() {
		r.copies(modes...)
	}
	r.report("cp", modes...)
}

// BenchmarkWorkspace measures 11,000 files and ten times that.
func BenchmarkWorkspace(b *testing.B) {
	for _, copies := range []int{1, 10} {
		b.Run(fmt.Sprint(copies, "x"), func(b *testing.B) {
			u := goSource(b, copies)
			b.Run("new", func(b *testing.B) { newRooms(b, u, "copy", "overlay") })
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

// BenchmarkReplay is a room's commit on a branch that has moved, beside git's rebase of the same in a work tree.
func BenchmarkReplay(b *testing.B) {
	u := goSource(b, 1)
	u.Must("sh", "-ec", "git worktree add -q -b twin ../twin; git tag moved; room run true; sync -f .")
	diverge := func() {
		u.Must("sh", "-ec", `work='echo // >> src1/sort/sort.go; git commit -qam room'
			room run sh -c "$work"; git -C ../twin reset -q --hard $(git rev-parse HEAD); (cd ../twin; sh -c "$work")
			echo . >> src1/README.vendor; git commit -qam user; git tag -f moved`)
	}
	r := newRace(b, u)
	for b.Loop() {
		for range 5 {
			diverge()
			r.run("rebase", "git -C ../twin rebase moved")
			r.run("sync", "room sync")
			diverge()
			r.run("apply", "room apply")
		}
	}
	r.report("rebase", "sync", "apply")
}

// BenchmarkIgnored is a new room whose project is nearly all one ignored folder.
func BenchmarkIgnored(b *testing.B) {
	u := goSource(b, 1)
	u.Must("sh", "-ec", "rm -rf .git; mv src1 node_modules; echo node_modules > .gitignore; git init -q")
	newRooms(b, u, "copy")
}

// BenchmarkReflinks is a new room on btrfs and XFS, where cp -a makes reflinks too. It needs root.
func BenchmarkReflinks(b *testing.B) {
	if os.Geteuid() != 0 {
		b.Skip("only root can mount a loop file")
	}
	for _, kind := range []string{"btrfs", "xfs"} {
		b.Run(kind, func(b *testing.B) {
			u := goSource(b, 1)
			disk := lab.LoopDisk(b, u, kind)
			u.Must("sh", "-ec", `cp -a . "$0/project"; cd "$0/project"; git status`, disk)
			u.Project, u.Env = disk+"/project", append(u.Env, "XDG_STATE_HOME="+disk+"/state")
			newRooms(b, u, "copy")
		})
	}
}
