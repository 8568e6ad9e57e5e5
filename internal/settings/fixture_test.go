package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
)

// A scene is what a test's run starts from. In its texts and in results, $T stands for the test's folder, which has
// the folders home/data, state, near, and the project p with p/web.
type scene struct {
	user, project string // the two files; "" means none
	trusted       bool
	flags         string // as on a command line, separated by spaces; a bare --name means --name=true
	dir           string // from the project's top
	room          Room
	probe         bool
}

// input makes the scene's folders and files. The only variable of its host is SET, which is "host".
func (sc scene) input(t *testing.T) Input {
	t.Helper()
	t.Setenv("XDG_CONFIG_HOME", "")
	top := hostpath.Real(t.TempDir())
	for _, dir := range []string{"home/.config/room", "home/data", "state", "near", "p/web"} {
		must(t, os.MkdirAll(filepath.Join(top, dir), 0o755))
	}
	place := Place{
		Home:    top + "/home",
		State:   top + "/state",
		Root:    top + "/p",
		Dir:     filepath.Join(top, "p", sc.dir),
		Command: func(words ...string) string { return "room " + strings.Join(words, " ") },
	}
	expand := strings.NewReplacer("$T", top).Replace
	for path, content := range map[string]string{config.Path(place.Home): sc.user, place.ProjectFile(): sc.project} {
		if content != "" {
			must(t, os.WriteFile(path, []byte(expand(content)), 0o644))
		}
	}
	if sc.trusted {
		must(t, place.trust([]byte(expand(sc.project))))
	}
	sc.room.Name = "main"
	sc.room.RemoveCommand = "room rm"
	return Input{
		Place:     place,
		Room:      sc.room,
		Flags:     flagsOf(expand(sc.flags)),
		LookupEnv: func(name string) (string, bool) { return "host", name == "SET" },
		Probe:     sc.probe,
	}
}

func flagsOf(line string) Flags {
	var flags Flags
	for word := range strings.FieldsSeq(line) {
		name, value, given := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		if !given {
			value = "true"
		}
		flags = append(flags, Flag{Name: name, Value: value})
	}
	return flags
}

// brief prints values as a test spells them: with $T for its folder, and the two files by their names alone.
func brief(in Input, values ...any) string {
	printed := strings.TrimSuffix(fmt.Sprintln(values...), "\n")
	return strings.NewReplacer(config.Path(in.Home), "config.toml", in.ProjectFile(), "room.toml", filepath.Dir(in.Root), "$T").Replace(printed)
}

// leftOut lists the values that do not hold, each as KEY=TEXT: REASON.
func leftOut(s Sources) string {
	var lines []string
	for _, v := range s.Values {
		if !v.holds() {
			lines = append(lines, v.Key+"="+v.Text+": "+v.LeftOut)
		}
	}
	return strings.Join(lines, "; ")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
