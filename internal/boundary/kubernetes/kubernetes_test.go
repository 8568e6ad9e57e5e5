package kubernetes

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/remote"
)

func parsed[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestWhatAClusterAddsToAPodIsCaught(t *testing.T) {
	mounts := []boundary.Mount{{Source: "/a", Target: "/project", Writable: true}, {Source: "/b", Target: "/data"}}
	r := &podRoom{syncConfig: remote.NewConfig(mounts, remote.DefaultDisk)}
	r.Selection = boundary.Selection{Image: "tools", Runtime: "kata"}
	for want, change := range map[string]func(*podSpec){
		"":                                     func(s *podSpec) { s.Containers[1].Resources.Limits.CPU = "1" },
		"shared namespaces":                    func(s *podSpec) { s.HostNetwork = true },
		"another container":                    func(s *podSpec) { s.Sidecars = []container{{Name: "proxy"}} },
		"variables of a Secret or a ConfigMap": func(s *podSpec) { s.Containers[1].EnvFrom = []struct{}{{}} },
		"privileges":                           func(s *podSpec) { s.Containers[1].Security.Capabilities.Add = []string{"NET_RAW"} },
		"another RuntimeClass":                 func(s *podSpec) { s.RuntimeClass = "" },
		"a device":                             func(s *podSpec) { s.Containers[1].Devices = []struct{}{{}} },
		`a mount at "/tmp"`:                    func(s *podSpec) { s.Volumes[1] = parsed[volume](t, `{"name": "tmp0", "hostPath": {}}`) },
		`a mount at "/token"`:                  func(s *podSpec) { s.Containers[1].Mounts = append(s.Containers[1].Mounts, volumeMount{Path: "/token"}) },
		`a mount at "/data"`:                   func(s *podSpec) { s.Containers[1].Mounts[0].ReadOnly = false },
	} {
		made := r.manifest(true)
		if change(&made.Spec); weakenedBy(r.manifest(true), made) != want {
			t.Errorf("want %q, got %q", want, weakenedBy(r.manifest(true), made))
		}
	}
}

func TestEachContainerIsChecked(t *testing.T) {
	r := new(podRoom)
	r.Image = "tools"
	for added, want := range map[string]string{
		`{"env": [{"name": "A", "value": "a"}, {"name": "B", "valueFrom": {"fieldRef": {}}}]}`: "",
		`{"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "made-up"}}}]}`:         "variables of a Secret or a ConfigMap",
		`{"env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "made-up"}}}]}`:      "variables of a Secret or a ConfigMap",
		`{"envFrom": [{}]}`:                                            "variables of a Secret or a ConfigMap",
		`{"securityContext": {"privileged": true}}`:                    "privileges",
		`{"securityContext": {"runAsUser": 0}}`:                        "privileges",
		`{"securityContext": {"capabilities": {"drop": []}}}`:          "privileges",
		`{"volumeMounts": [{"name": "files", "mountPath": "/token"}]}`: `a mount at "/token"`,
		`{"name": "other"}`:                                            "another container",
	} {
		for i := range 2 {
			made := r.manifest(true)
			if err := json.Unmarshal([]byte(added), &made.Spec.Containers[i]); err != nil || weakenedBy(r.manifest(true), made) != want {
				t.Errorf("%s in container %d gives %q (%v)", added, i, weakenedBy(r.manifest(true), made), err)
			}
		}
	}
}

func TestASelectorThatMayMatchCounts(t *testing.T) {
	expression := func(key, operator string) string {
		return fmt.Sprintf(`{"matchExpressions": [{"key": %q, "operator": %q, "values": ["room"]}]}`, key, operator)
	}
	for text, want := range map[string]bool{
		`{}`: true, `{"matchLabels": {"by": "room"}}`: true, `{"matchLabels": {"by": "helm"}}`: false, `{"matchLabels": {"other": ""}}`: false,
		expression("by", "In"): true, expression("by", "NotIn"): false, expression("other", "In"): false, expression("other", "NotIn"): true,
		expression("by", "Exists"): true, expression("by", "DoesNotExist"): false, expression("other", "Exists"): false, expression("by", "New"): true,
	} {
		if got := parsed[selector](t, text).selects(map[string]string{"by": "room"}); got != want {
			t.Errorf("%s gives %v", text, got)
		}
	}
}

func TestAPodIsWaitedForWhileTheClusterWorksOnIt(t *testing.T) {
	const unschedulable = `{"conditions": [{"type": "PodScheduled", "reason": "Unschedulable", "message": "full"}]}`
	for _, c := range []struct{ status, events, want string }{
		{unschedulable, "FailedScheduling", "no node can take the pod (full)"},
		{unschedulable, "FailedScheduling TriggeredScaleUp", "<nil>"},
		{"{}", "FailedCreatePodSandBox", "the node cannot start the pod"},
		{"{}", "FailedCreatePodSandBox Pulling", "<nil>"},
		{"{}", "Pulled Created Started", "cannot be reached (no route)"},
	} {
		var events []event
		for reason := range strings.FieldsSeq(c.events) {
			events = append(events, event{cause: cause{Reason: reason}})
		}
		if _, err := parsed[podStatus](t, c.status).obstacle(events, errors.New("no route")); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("after %s: %v", c.events, err)
		}
	}
}

func TestAllOfARefusalIsRead(t *testing.T) {
	got := parseKubectlError("Warning: old\nError from server (GKE): webhook denied the request:\n" + strings.Repeat("detail\n", 200) + "by seccomp\n")
	if !kubectlSays(got, "denied") || !kubectlSays(got, "by seccomp") {
		t.Errorf("got %q", got)
	}
	if isGone(parseKubectlError("Error from server (NotFound): the server could not find the requested resource"), "room-a") {
		t.Error("a proxy's 404 means that the pod is gone")
	}
}

func FuzzComplaint(f *testing.F) {
	f.Add("E1229 05:00:00.1 memcache.go:265] noise\nerror: no \x1b]0;title\a; here\nWarning: old\ncommand terminated with exit code 1\n")
	f.Fuzz(func(t *testing.T, stderr string) {
		if got := parseKubectlError(stderr).Error(); got == "" || strings.ContainsAny(got, "\n\x1b\a") || len([]rune(got)) > 500 {
			t.Errorf("got %q", got)
		}
	})
}
