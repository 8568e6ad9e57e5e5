package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// A furnishedRoom is a user's home folder, with the folder of a room for claude in it.
type furnishedRoom struct {
	*testing.T
	Furnishing
	setup Setup
	home  string
}

func newFurnishedRoom(t *testing.T) *furnishedRoom {
	t.Setenv("CLAUDE_CONFIG_DIR", "")
	r := &furnishedRoom{T: t, home: hostpath.Real(t.TempDir())}
	r.write("room/home/file", "")
	a, err := find("claude", r.home)
	if err != nil {
		t.Fatal(err)
	}
	dir, err := safefs.Open(r.home + "/room/home")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(dir.Close)
	project := r.home + "/project"
	r.setup = Setup{agent: a, keys: []chosenKey{{}}, run: Run{Home: r.home, Project: project, Writable: hostpath.NewWritable(project)}}
	r.Furnishing = Furnishing{Folder: r.home + "/room", Home: dir, LooksSecret: func(*safefs.Dir, string, bool) bool { return false }}
	return r
}

func (r *furnishedRoom) write(name, content string) {
	path := filepath.Join(r.home, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		r.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		r.Fatal(err)
	}
}

// start returns the room's settings, and the copies that it sees by their paths from the home folder.
func (r *furnishedRoom) start() (settings string, copies map[string]string) {
	furnished, err := r.setup.furnish(r.Furnishing)
	if err != nil {
		r.Fatal(err)
	}
	copies = map[string]string{}
	for _, m := range furnished.Mounts {
		copies[strings.TrimPrefix(m.Target, r.home+"/")] = m.Source
	}
	return r.read(r.home + "/room/home/.claude/settings.json"), copies
}

func (r *furnishedRoom) read(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		r.Fatal(err)
	}
	return string(data)
}

func TestAStrangersRoomGetsOnlyTheSeeds(t *testing.T) {
	for _, stranger := range []bool{false, true} {
		r := newFurnishedRoom(t)
		r.write(".claude/settings.json", `{"statusLine": {"command": "sh ~/line.sh"}}`)
		r.write("line.sh", "true")
		r.setup.additions = func(Room) []Addition { return []Addition{{".claude/settings.json", table{"added": 1}}} }
		r.Stranger = stranger
		settings, copies := r.start()
		if !strings.Contains(settings, "skipWebFetchPreflight") {
			t.Errorf("the seed is not in %s", settings)
		}
		for _, has := range []bool{strings.Contains(settings, "statusLine"), strings.Contains(settings, "added"), copies["line.sh"] != ""} {
			if has == stranger {
				t.Errorf("stranger %v: got %s and %v", stranger, settings, copies)
			}
		}
	}
}

func TestCopiesAreKeptUntilTheOriginalChanges(t *testing.T) {
	const cache, file = ".claude/plugins/cache", "/mine/knots/1/commands/tie.md"
	for name, change := range map[string]func(r *furnishedRoom){
		"nothing":                  func(*furnishedRoom) {},
		"an edit of the same size": func(r *furnishedRoom) { r.write(cache+file, "new") },
		"a new file":               func(r *furnishedRoom) { r.write(cache+file+".more", "") },
		"a new writable mount":     func(r *furnishedRoom) { r.setup.run.Writable = r.setup.run.Writable.With(r.home + "/other") },
	} {
		r := newFurnishedRoom(t)
		r.write(cache+file, "old")
		for !(safefs.Info{Mtime: modified(t, filepath.Join(r.home, cache, file))}).Settled() {
			time.Sleep(5 * time.Millisecond)
		}
		_, copies := r.start()
		if err := os.WriteFile(copies[cache]+file, []byte("marked"), 0o644); err != nil {
			t.Fatal(err)
		}
		change(r)
		_, copies = r.start()
		if kept := r.read(copies[cache]+file) == "marked"; kept != (name == "nothing") {
			t.Errorf("after %s, the copy was kept: %v", name, kept)
		}
	}
}

func modified(t *testing.T, path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	return info.ModTime().UnixNano()
}

func TestAMovedFolderHasItsUsualPlaceInTheRoom(t *testing.T) {
	r := newFurnishedRoom(t)
	t.Setenv("CLAUDE_CONFIG_DIR", r.home+"/moved")
	r.write("moved/settings.json", `{"statusLine": {"command": "sh `+r.home+`/moved/hooks/line.sh"}}`)
	r.write("moved/hooks/line.sh", "true")
	if settings, copies := r.start(); !strings.Contains(settings, r.home+"/.claude/hooks/line.sh") || copies[".claude/hooks"] == "" {
		t.Errorf("got %s and %v", settings, copies)
	}
}

func FuzzAnyCommandIsSplitIntoItsOwnText(f *testing.F) {
	f.Add(`sh -c "cat '$HOME/a b'" | x\ y`)
	f.Fuzz(func(t *testing.T, command string) {
		for _, word := range shellWords(strings.ToValidUTF8(command, "")) {
			if word == "" || len(word) > len(command) {
				t.Errorf("got %q", word)
			}
		}
	})
}
