package bench

import (
	"os/exec"
	"testing"
	"time"

	"github.com/agent-room/room/internal/lab"
)

// BenchmarkPod takes turns between kubectl's start of a pod until that is ready, a room's in the same image until its command answers,
// and a whole run, with its last sync and the pod's removal.
func BenchmarkPod(b *testing.B) {
	address := lab.Cluster(b)
	u := smallRoom(b)
	u.UseCluster(address, "admin")
	u.Write("../bare", "kubectl run bare --restart Never --image "+lab.PodImage+" --command -- sleep 600 && kubectl wait --for condition=Ready pod/bare")
	r, inPod := newRace(b, u), sandbox{"room", "room run --boundary kubernetes --image " + lab.PodImage}
	for b.Loop() {
		for _, turn := range []func(){
			func() { r.run("kubectl", "sh ../bare") },
			func() { r.run("whole", inPod.prefix+" true") },
			func() {
				began := time.Now()
				hold(u, inPod, 1, func(up int, _ *exec.Cmd) {
					if r.times["start"] = append(r.times["start"], float64(time.Since(began).Milliseconds())); up == 0 {
						b.Error("the room has not started")
					}
				})
			},
		} {
			turn()
			u.Must("kubectl", "delete", "pods", "--all", "--grace-period=1")
		}
	}
	r.report("kubectl", "whole")
	b.ReportMetric(r.ratio("start", "kubectl"), "start/kubectl")
	hold(u, inPod, 10, func(_ int, first *exec.Cmd) { b.ReportMetric(megabytesOf(b, first), "host-MB-for-each-of-ten") })
}
