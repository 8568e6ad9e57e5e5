package bench

import (
	"fmt"
	"os"
	"slices"
	"strings"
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
			besideEngine(b, u, bare, "--boundary", boundary)
		})
	}
}

// BenchmarkBoundaryWithImage is the same over an image of true and its libraries, where the engine is Podman on runc or runsc.
func BenchmarkBoundaryWithImage(b *testing.B) {
	for _, c := range []struct{ boundary, runtime string }{
		{"container", "runc"},
		{"gvisor", "runsc --runtime-flag=ignore-cgroups --runtime-flag=network=none --runtime-flag=overlay2=none"},
	} {
		b.Run(c.boundary, func(b *testing.B) {
			lab.NeedBoundary(b, "container")
			lab.NeedBoundary(b, c.boundary)
			u, files := smallRoom(b), map[string]string{}
			for file := range strings.FieldsSeq(u.Must("sh", "-ec", "echo /bin/true; ldd /bin/true | grep -o '/[^ ]*'")) {
				files[file[1:]] = file
			}
			image, _ := u.Publish(lab.NewImage("{}", files))
			u.Must("podman", "--runtime=runc", "pull", "-q", image)
			besideEngine(b, u, append(podmanRun(c.runtime), image, "/bin/true"), "--boundary", c.boundary, "--image", image)
		})
	}
}

func besideEngine(b *testing.B, u *lab.User, bare []string, flags ...string) {
	timed := func(args ...string) float64 {
		start := time.Now()
		u.Must(args...)
		return float64(time.Since(start)) / float64(time.Millisecond)
	}
	var room, engine []float64
	for b.Loop() {
		room, engine = append(room, timed(slices.Concat([]string{"room", "run"}, flags, []string{"true"})...)), append(engine, timed(bare...))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(room), "room-ms")
	b.ReportMetric(median(engine), "engine-ms")
	b.ReportMetric(median(room)/median(engine), "times-engine")
}

func podmanRun(runtime string) []string {
	return strings.Fields("podman --runtime=" + runtime + " run -i --rm --network=none --userns=keep-id --cap-drop=all --read-only")
}

// barePodman makes ~/root, which only leads to the host's /usr, and gives the words that run a command there.
func barePodman(u *lab.User) []string {
	u.Must("sh", "-ec", "mkdir ~/root; cd ~/root; mkdir usr proc sys dev etc run; for name in bin lib lib64; do ln -s usr/$name $name; done")
	return append(podmanRun("runc"), "--volume=/usr:/usr:ro", "--rootfs", u.Home+"/root")
}
