package process

import (
	"os"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/rootmount"
	"github.com/agent-room/room/internal/lab"
)

func TestMain(m *testing.M) {
	if os.Args[0] == JailName {
		os.Exit(RunJail())
	}
	lab.Main(m)
}

// That is how a monitor gets the saved state which other rooms start from too.
func TestPromise8AJailCannotWriteAFileThatItWasGivenToRead(t *testing.T) {
	const script = "cat <&3 >&2; echo changed >> /proc/self/fd/3"
	u := lab.NewUser(t)
	attempt := func(run func(*os.File) string) (said, left string) {
		file, err := os.Open(u.Write("state", "saved\n"))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		return run(file), u.Must("cat", "state")
	}
	if said, left := attempt(func(file *os.File) string {
		cmd := u.Command("sh", "-c", script)
		cmd.ExtraFiles = []*os.File{file}
		return u.Finish(cmd).Stderr
	}); left != "saved\nchanged\n" {
		t.Fatalf("with no jail, the file has %q: %s", left, said)
	}
	if said, left := attempt(func(file *os.File) string {
		child, err := Jail{Plan: rootmount.Plan{System: boundary.System()}, Path: "/bin/sh", Args: []string{"sh", "-c", script}, Files: []*os.File{file}}.Start()
		if err != nil {
			t.Fatal(err)
		}
		return child.Stderr()
	}); !strings.HasPrefix(said, "saved\n") || left != "saved\n" {
		t.Errorf("the file has %q: %s", left, said)
	}
}
