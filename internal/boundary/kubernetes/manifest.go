package kubernetes

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/kubernetes/pod"
	"github.com/agent-room/room/internal/boundary/remote"
)

const (
	sidecarContainer = "carrier"
	roomContainer    = "room"
	podLabel         = "app.kubernetes.io/instance" // its value is the pod's name
)

// lifetime is how long a pod may last beyond the run's own time limit.
const lifetime = 24 * time.Hour

// IDs returns the uid and gid of a room's user in a pod. The restricted profile allows no root.
func IDs() (uid, gid int) {
	if os.Geteuid() == 0 {
		return 1000, 1000
	}
	return os.Geteuid(), os.Getegid()
}

// waitForProgram returns the command that waits for this program to arrive in the pod, which may take some minutes, and then
// runs a role.
func waitForProgram(role pod.Role) []string {
	return []string{"sh", "-c", `n=0; until test -e "$0"; do
	if test $n -lt 100; then sleep 0.05 || sleep 1; elif test $n -lt 700; then sleep 1; else exit 1; fi; n=$((n+1))
done; exec "$0" "$@"`, pod.Program, pod.Name, string(role)}
}

func newContainer(name, image string, command []string, mounts ...volumeMount) container {
	c := container{Name: name, Image: image, Command: command, Dir: "/", Mounts: mounts, MessagePolicy: "FallbackToLogsOnError"}
	c.Security.ReadOnlyRoot = true
	c.Security.Capabilities.Drop = []string{"ALL"}
	return c
}

// sidecarPod returns a pod that has only the sidecar's container, and meets the restricted profile.
func sidecarPod(request boundary.Request, component string, lasts time.Duration) podObject {
	name := component + "-" + strings.ToLower(rand.Text()[:12])
	files := volumeMount{Volume: "files", Path: pod.Dir}
	sidecar := newContainer(sidecarContainer, cmp.Or(request.CarrierImage, request.Image), waitForProgram(pod.Sidecar), files)
	sidecar.Resources = resources{Requests: amounts{"10m", "32Mi"}, Limits: amounts{"1", "1Gi"}}
	uid, gid := IDs()
	return podObject{
		typeOf: typeOf{"v1", "Pod"},
		Metadata: metadata{
			Name: name,
			// These keep away a service mesh, whose proxy would take the pod's traffic, and evictions, which would lose work.
			Labels: map[string]string{"app.kubernetes.io/managed-by": "room", "app.kubernetes.io/component": component, podLabel: name, "sidecar.istio.io/inject": "false"},
			Annotations: map[string]string{
				"kubernetes.io/description": "the room " + remote.Label(request), "linkerd.io/inject": "disabled",
				"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true",
				"dev.gvisor.empty-dir.files.force-shared": "true", // Otherwise gVisor keeps the files where the kubelet cannot mount them.
			},
		},
		Spec: podSpec{
			Containers: []container{sidecar}, Volumes: []volume{{"files", &emptyDir{}}},
			Security:     podSecurity{NonRoot: true, User: uid, Group: gid, Seccomp: profile{"RuntimeDefault"}},
			NodeSelector: map[string]string{"kubernetes.io/os": "linux", "kubernetes.io/arch": runtime.GOARCH},
			Hostname:     request.Hostname, RuntimeClass: request.Runtime, RestartPolicy: "Never", Deadline: int64(lasts.Seconds()), Grace: 1,
		},
	}
}

// manifest returns the room's pod. The kubelet makes every mount, since a restricted pod can make none.
func (r *podRoom) manifest(restricted bool) podObject {
	p := sidecarPod(r.Request, "room", lifetime+r.Timeout)
	p.Spec.Containers[0].Lifecycle.PostStart.Exec.Command = waitForProgram(pod.Hook)
	if restricted {
		p.Spec.Security.Sysctls = []sysctl{{"net.ipv4.ip_unprivileged_port_start", "0"}}
	} else {
		p.Spec.Security.Seccomp.Type = "Unconfined" // The guest applies its own filter.
	}
	program := volumeMount{"files", boundary.Program, path.Base(pod.Program), true}
	c := newContainer(roomContainer, r.Image, []string{boundary.Program, pod.Name, string(pod.Init)}, program)
	for i, t := range r.syncConfig.Trees {
		c.Mounts = append(c.Mounts, volumeMount{"files", t.Path, fmt.Sprint(pod.TreesDir, "/", i), !t.Writable})
	}
	for i, dir := range []string{"/tmp", "/var/tmp"} {
		name := fmt.Sprint("tmp", i)
		if !slices.ContainsFunc(c.Mounts, func(m volumeMount) bool { return m.Path == dir }) {
			c.Mounts = append(c.Mounts, volumeMount{Volume: name, Path: dir})
			p.Spec.Volumes = append(p.Spec.Volumes, volume{name, &emptyDir{}})
		}
	}
	slices.SortFunc(c.Mounts, func(a, b volumeMount) int { return strings.Compare(a.Path, b.Path) })
	if r.Limits.Memory > 0 {
		c.Resources.Limits.Memory = fmt.Sprint(r.Limits.Memory)
	}
	if r.Limits.CPUs > 0 {
		c.Resources.Limits.CPU = fmt.Sprintf("%.0fm", math.Ceil(r.Limits.CPUs*1000))
	}
	for i := range p.Spec.Volumes {
		if r.Disk > 0 {
			p.Spec.Volumes[i].EmptyDir.SizeLimit = fmt.Sprint(r.Disk)
		}
	}
	p.Spec.Containers = append(p.Spec.Containers, c)
	return p
}

// tampering names what a cluster has changed in a pod that would weaken the room, or gives "".
func weakenedBy(asked, made podObject) string {
	switch s := made.Spec; {
	case s.HostNetwork || s.HostPID || s.HostIPC || s.SharedProcesses:
		return "shared namespaces"
	case len(s.Sidecars) > 0 || !slices.EqualFunc(s.Containers, asked.Spec.Containers, func(a, b container) bool { return a.Name == b.Name }):
		return "another container"
	case s.RuntimeClass != asked.Spec.RuntimeClass && asked.Spec.RuntimeClass != "":
		return "another RuntimeClass"
	}
	for i, c := range made.Spec.Containers {
		switch s := c.Security; {
		case s.Privileged || s.Escalation || !s.ReadOnlyRoot || len(s.Capabilities.Add) > 0 || !slices.Contains(s.Capabilities.Drop, "ALL") ||
			*cmp.Or(s.User, &made.Spec.Security.User) == 0:
			return "privileges"
		case len(c.EnvFrom) > 0 || slices.ContainsFunc(c.Env, func(v envVar) bool { return v.From.Secret != nil || v.From.ConfigMap != nil }):
			return "variables of a Secret or a ConfigMap"
		case len(c.Devices) > 0:
			return "a device"
		}
		for _, m := range c.Mounts {
			isOurs := func(v volume) bool { return v.Name == m.Volume && v.EmptyDir != nil }
			if !slices.Contains(asked.Spec.Containers[i].Mounts, m) || !slices.ContainsFunc(made.Spec.Volumes, isOurs) {
				return fmt.Sprintf("a mount at %.200q", m.Path)
			}
		}
	}
	return ""
}
