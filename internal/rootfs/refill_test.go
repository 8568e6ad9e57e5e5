package rootfs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/state"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestAStartKeepsOnlyTheFilesThatAreRight(t *testing.T) {
	u := lab.NewUser(t)
	u.Must("sh", "-ec", `mkdir start; cd start; printf same > same; printf old > changed; printf 'short and more' > longer
		printf same > ../elsewhere; ln -s ../elsewhere link; mkdir -p folder/deep grants; mkfifo fifo; touch stray; ln same ../first; printf old > shared; ln shared ../second`)
	files := map[string][]byte{"/etc/same": []byte("same"), "/etc/changed": []byte("new"), "/etc/longer": []byte("short"),
		"/etc/link": []byte("same"), "/etc/folder": []byte("file"), "/etc/fifo": {}, "/etc/shared": []byte("new"), "/run/absent": []byte("made")}
	if err := refill(u.Project, files, nil); err != nil {
		t.Fatal(err)
	}
	if got := u.Must("sh", "-ec", `test first -ef start/same; grep -qx old second; cd start; find . -mindepth 1 ! -type f; ls -A | xargs`); got != "absent changed fifo folder link longer same shared\n" {
		t.Errorf("got %q", got)
	}
	for path, want := range files {
		if got, _ := os.ReadFile(filepath.Join(u.Project, state.StartDir, filepath.Base(path))); string(got) != string(want) {
			t.Errorf("%s has %q", path, got)
		}
	}
}

func TestAStartKeepsOnlyTheFoldersThatAreRight(t *testing.T) {
	u := lab.NewUser(t)
	u.Must("sh", "-ec", `mkdir start; cd start; for name in same filled relinked more fewer; do mkdir -p $name/folder; touch $name/file; ln -s there $name/link; done
		ln same/file ../first; echo text > filled/file; ln -sf elsewhere relinked/link; touch more/stray; rm fewer/file; ln -s same link; touch file`)
	folders := map[string]folder{}
	for _, name := range []string{"same", "filled", "relinked", "more", "fewer", "link", "file", "absent"} {
		folders["/run/"+name] = folder{"folder": {isDir: true}, "file": {}, "link": {target: "there"}}
	}
	if err := refill(u.Project, nil, folders); err != nil {
		t.Fatal(err)
	}
	got := u.Must("sh", "-ec", `test first -ef start/same/file; cd start; find . -mindepth 2 ! -type f -printf '%f %y%l\n' -o -type f -printf '%f %s\n' | sort | uniq -c | xargs`)
	if got != "8 file 0 8 folder d 8 link lthere\n" {
		t.Errorf("got %q", got)
	}
}
