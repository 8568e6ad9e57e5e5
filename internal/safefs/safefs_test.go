package safefs

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestNoOperationFollowsALink(t *testing.T) {
	top := t.TempDir()
	root := filepath.Join(top, "root")
	if err := errors.Join(
		os.MkdirAll(root+"/real/sub", 0o755), os.WriteFile(root+"/real/file", []byte("canary"), 0o644), os.WriteFile(root+"/spare", nil, 0o644),
		os.MkdirAll(top+"/outside/sub", 0o755), os.WriteFile(top+"/outside/file", []byte("canary"), 0o644),
		os.Symlink("real", root+"/inward"), os.Symlink("../outside", root+"/outward"), os.Symlink("real/file", root+"/last"),
		unix.Mkfifo(root+"/fifo", 0o644),
	); err != nil {
		t.Fatal(err)
	}
	d, err := Open(root)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	for _, via := range []string{"inward", "outward", "../outside"} {
		if _, err := os.ReadFile(filepath.Join(root, via, "file")); err != nil {
			t.Fatalf("the way through %s is not open to begin with: %v", via, err)
		}
		for name, err := range map[string]error{
			"Stat": second(d.Stat(via + "/file")), "ReadFile": second(d.ReadFile(via+"/file", 99)), "Sub": second(d.Sub(via)),
			"Create": second(d.Create(via+"/new", 0o644)), "WriteFile": d.WriteFile(via+"/file", nil), "Symlink": d.Symlink("x", via+"/new"),
			"MkdirAll": d.MkdirAll(via + "/a/b"), "Remove": d.Remove(via + "/file"), "RemoveDir": d.RemoveDir(via + "/sub"),
			"Rename to": d.Rename("spare", d, via+"/file"), "Rename from": d.Rename(via+"/file", d, "taken"),
		} {
			if err == nil {
				t.Errorf("%s went through %s", name, via)
			}
		}
	}
	for _, name := range []string{"last", "fifo", "real"} {
		if _, err := d.ReadFile(name, 99); err == nil {
			t.Errorf("%s was read as a file", name)
		}
	}
	if err := errors.Join(d.WriteFile("last", nil), d.RemoveAll("inward"), d.RemoveAll("outward")); err != nil {
		t.Error(err)
	}
	for _, file := range []string{root + "/real/file", top + "/outside/file"} {
		if data, _ := os.ReadFile(file); string(data) != "canary" {
			t.Errorf("%s now holds %q", file, data)
		}
	}
}

func second[T any](_ T, err error) error { return err }
