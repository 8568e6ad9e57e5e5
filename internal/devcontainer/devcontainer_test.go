//go:build unix

package devcontainer

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const sample = `// a comment
{
	"image": "debian:13", /* another */
	"privileged": true, "Privileged": false,
	"mounts": ["source=a,target=/a", {"type": "bind", "source": "/b,c", "target": "/b"},],
	"appPort": [80, "81:81"],
	"dockerComposeFile": "compose.yaml",
	"remoteEnv": {"A": "b", "UNSET": null},
	"features": {"./f": {"on": true}},
	"initializeCommand": {"one": ["make", "all"]},
} // and no newline`

func write(t *testing.T, name, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestLoad(t *testing.T) {
	got, err := Load(write(t, t.TempDir()+"/d.json", "\uFEFF"+sample))
	if err != nil {
		t.Fatal(err)
	}
	want := &Config{
		Image: String{"debian:13", 3}, Privileged: String{"true", 4},
		Mounts:       []String{{"source=a,target=/a", 5}, {`type=bind,"source=/b,c",target=/b`, 5}},
		AppPorts:     []String{{"127.0.0.1:80:80", 6}, {"81:81", 6}},
		ComposeFiles: []String{{"compose.yaml", 7}},
		RemoteEnv:    []Pair{{"A", String{"b", 8}}, {"UNSET", String{}}},
		Features:     []Feature{{String{"./f", 9}, []Pair{{"on", String{"true", 9}}}}},
		HostCommand:  []String{{"make", 10}, {"all", 10}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestLoadRefusesWithoutQuoting(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mkfifo(dir+"/fifo", 0o600); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		dir + "/fifo": "not a regular file",
		dir + "/none": "no such file",
		write(t, dir+"/a", "{\n\"image\": hunter2}"):          "a:2: this is not JSON",
		write(t, dir+"/b", `{"image": {"hunter2": 1}}`):       "b:1: image has the wrong type",
		write(t, dir+"/c", `{"privileged": "hunter2"}`):       "true or false",
		write(t, dir+"/d", `["hunter2"]`):                     "an object",
		write(t, dir+"/e", strings.Repeat("[", MaxSize/8)):    "ends too early",
		write(t, dir+"/f", strings.Repeat(" ", MaxSize)+"{}"): "over 256 KiB",
	} {
		if _, err := Load(name); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestFind(t *testing.T) {
	dir := t.TempDir()
	if got := Find(dir); got != nil {
		t.Errorf("an empty project has %v", got)
	}
	write(t, dir+"/.devcontainer/Dockerfile", "")
	write(t, dir+"/.devcontainer/too/deep/devcontainer.json", "")
	want := []string{
		write(t, dir+"/.devcontainer/devcontainer.json", ""), write(t, dir+"/.devcontainer.json", ""), write(t, dir+"/.devcontainer/go/devcontainer.json", ""),
	}
	if diff := cmp.Diff(want, Find(dir)); diff != "" {
		t.Error(diff)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, content string) {
		if c, err := Parse(content); err == nil && c.Image.Line > strings.Count(content, "\n")+1 {
			t.Errorf("the image is on line %d", c.Image.Line)
		}
	})
}
