package bench

import (
	"os/exec"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// BenchmarkPod takes turns between a whole run in a pod, and kubectl's start of a pod of the same image until that is ready.
func BenchmarkPod(b *testing.B) {
	address := lab.Cluster(b)
	u := smallRoom(b)
	u.UseCluster(address, "admin")
	u.Write("../bare", "kubectl run bare --restart Never --image "+lab.PodImage+" --command -- sleep 600 && kubectl wait --for condition=Ready pod/bare")
	r, inPod := newRace(b, u), sandbox{"room", "room run --boundary kubernetes --image " + lab.PodImage}
	for b.Loop() {
		for name, command := range map[string]string{"room": inPod.prefix + " true", "kubectl": "sh ../bare"} {
			r.run(name, command)
			u.Must("kubectl", "delete", "pods", "--all", "--grace-period=1")
		}
	}
	r.report("kubectl", "room")
	hold(u, inPod, 10, func(_ int, first *exec.Cmd) { b.ReportMetric(megabytesOf(b, first), "host-MB-for-each-of-ten") })
}
