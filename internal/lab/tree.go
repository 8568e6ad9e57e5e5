package lab

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agent-room/room/internal/text"
)

// Names are few, so that random edits collide and files, folders and links take each other's places.
var Names = []string{"a", "b", "c d", "é\n\"\xff"}

// Edits gives a shell script that makes random edits in its folder, and follows no link.
func Edits(random *rand.Rand, count int) string {
	var script strings.Builder
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range count {
		file := "."
		for depth := random.IntN(3); depth > 0; depth-- {
			file += "/" + text.Shell(pick(Names...))
			fmt.Fprintf(&script, "if [ -L %s ] || [ ! -d %[1]s ]; then rm -f %[1]s; mkdir %[1]s; fi\n", file)
		}
		file += "/" + text.Shell(pick(Names...))
		n := random.IntN(10)
		switch random.IntN(9) {
		case 0:
			fmt.Fprintf(&script, "rm -rf %s\n", file)
		case 1:
			fmt.Fprintf(&script, "rm -rf %s; ln -s %s %[1]s\n", file, pick("a", "../b", `"$HOME/outside"`, ".git"))
		case 2: // in place
			fmt.Fprintf(&script, "if [ -f %s ] && [ ! -L %[1]s ]; then echo more %d >> %[1]s; fi\n", file, n)
		case 3:
			fmt.Fprintf(&script, "if [ -e %s ]; then mv %[1]s ./moving; rm -rf ./%s; mv ./moving ./%[2]s; fi\n", file, text.Shell(pick(Names...)))
		default:
			fmt.Fprintf(&script, "rm -rf %s; printf '%s' %d > %[1]s; chmod %[4]s %[1]s\n", file, pick(`line\n%d\n`, "no end %d", `\0%d`), n, pick("644", "755"))
		}
	}
	return script.String()
}

// Edit makes random edits in the project.
func (u *User) Edit(random *rand.Rand, count int) {
	u.t.Helper()
	u.Must("sh", "-ec", Edits(random, count))
}

// A Tree describes each file and link below a folder, outside .git and vendor.
type Tree map[string]string

// Archive is a script whose output ReadTree takes. It first looks up every path, because overlayfs marks a folder when it
// first looks into one that the host has made, and tar would take that for a change while it reads.
const Archive = "find . -name .git -prune -o -name vendor -prune -o -size 0 >/dev/null 2>&1 || :; tar -c --hard-dereference --exclude=.git --exclude=vendor ."

// Tree reads a folder of the host.
func (u *User) Tree(dir string) Tree {
	u.t.Helper()
	return u.ReadTree(u.Must("sh", "-ec", `cd "$0"; `+Archive, dir))
}

// Everything is all that a command could leave wrong in the project: its files, its git, and any litter.
func (u *User) Everything() Tree {
	u.t.Helper()
	tree := u.Tree(u.Project)
	tree[".git"] = u.Must("sh", "-ec", `if [ -e .git ]; then
			git fsck --no-dangling; git log --all --format='%T %s %D'; git status --porcelain -uall; git count-objects -v | grep garbage:
		fi
		find . -name '*.lock' -o -name '.room-*' -o -name 'tmp_*'`)
	return tree
}

// ReadTree reads the output of Archive.
func (u *User) ReadTree(archive string) Tree {
	u.t.Helper()
	tree := Tree{}
	for files := tar.NewReader(strings.NewReader(archive)); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return tree
		} else if err != nil {
			u.t.Fatal(err)
		}
		switch data, _ := io.ReadAll(files); header.Typeflag {
		case tar.TypeDir:
		case tar.TypeSymlink:
			tree[path.Clean(header.Name)] = "-> " + header.Linkname
		default:
			tree[path.Clean(header.Name)] = fmt.Sprintf("%c %o %q", header.Typeflag, header.Mode&0o100, data)
		}
	}
}

// Same ends the test if two trees differ.
func Same(t testing.TB, what string, want, got Tree) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
