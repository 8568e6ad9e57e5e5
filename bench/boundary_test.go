package bench

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/agent-room/room/internal/lab"
)

// BenchmarkBoundary takes turns between a room and its engine alone, which runs true over the host's /usr with the least that
// it needs to do so.
func BenchmarkBoundary(b *testing.B) {
	for _, boundary := range []string{"bwrap", "container", "gvisor"} {
		b.Run(boundary, func(b *testing.B) {
			lab.NeedBoundary(b, boundary)
			u := smallRoom(b)
			podman := barePodman(u)
			u.Write("../config.json", fmt.Sprintf(`{"ociVersion": "1.0.0", "root": {"path": "root", "readonly": true},
				"process": {"args": ["/bin/true"], "cwd": "/", "user": {"uid": %d, "gid": %d}},
				"mounts": [{"type": "bind", "source": "/usr", "destination": "/usr", "options": ["rbind", "ro"]}],
				"linux": {"namespaces": [{"type": "user"}, {"type": "pid"}, {"type": "mount"}, {"type": "network"}],
					"uidMappings": [{"containerID": %[1]d, "hostID": %[1]d, "size": 1}], "gidMappings": [{"containerID": %[2]d, "hostID": %[2]d, "size": 1}]}}`, os.Geteuid(), os.Getegid()))
			bare := map[string][]string{
				"bwrap":     {"bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "true"},
				"container": append(podman, "/bin/true"),
				"gvisor":    {"runsc", "--root=" + lab.Engines() + "/runsc", "--network=none", "--ignore-cgroups", "--overlay2=none", "run", "--bundle", u.Home, "bare"},
			}[boundary]
			timed := func(args ...string) float64 {
				start := time.Now()
				u.Must(args...)
				return float64(time.Since(start)) / float64(time.Millisecond)
			}
			var room, engine []float64
			for b.Loop() {
				room, engine = append(room, timed("room", "run", "--boundary", boundary, "true")), append(engine, timed(bare...))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(room), "room-ms")
			b.ReportMetric(median(engine), "engine-ms")
			b.ReportMetric(median(room)/median(engine), "times-engine")
		})
	}
}

// barePodman makes ~/root, which only leads to the host's /usr, and gives the words that run a command there.
func barePodman(u *lab.User) []string {
	u.Must("sh", "-ec", "mkdir ~/root; cd ~/root; mkdir usr proc sys dev etc run; for name in bin lib lib64; do ln -s usr/$name $name; done")
	return []string{"podman", "--runtime=runc", "run", "-i", "--rm", "--network=none", "--userns=keep-id", "--cap-drop=all", "--read-only",
		"--volume=/usr:/usr:ro", "--rootfs", u.Home + "/root"}
}
