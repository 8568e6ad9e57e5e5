//go:build linux

package faults

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/agent-room/room/internal/lab"
)

// committed gives a user whose room has a file and a commit to apply.
func committed(t *testing.T, flags ...string) *lab.User {
	u := lab.NewUser(t)
	u.Must("sh", "-ec", "seq 9 > merged; git init -q --template=; git add -A; git commit -qm host")
	u.Must(slices.Concat([]string{"room", "run"}, flags, []string{"sh", "-ec", "echo work > work; sed -i s/1/room/ merged; git add -A; git commit -qm room"})...)
	return u
}

// All lie at once, since several last until the room's ten seconds of grace are over.
func TestPromise8ALyingGuestIsEndedAndChangesNothing(t *testing.T) {
	t.Parallel()
	var all sync.WaitGroup
	defer all.Wait()
	all.Go(func() { t.Run("an honest guest with a slow reader", losesNoOutput) })
	for _, c := range []struct {
		lie, timeout string
		status       int
		says         string
		mostMiB      int64
	}{
		{"message", "1h", 125, "ended before its command did", 128},
		{"frame", "1h", 125, "ended before its command did", 128},
		{"noise", "1h", 125, "ended before its command did", 128},
		{"failure", "1h", 125, `all is well`, 128},
		{"output", "1h", 7, "", 128},  // of 256 MiB
		{"streams", "1h", 7, "", 320}, // of 512 MiB
		{"never-start", "100ms", 124, "--timeout", 128},
		{"events", "100ms", 124, "", 128},
		{"false-exit", "1s", 124, "", 128},
	} {
		all.Go(func() {
			t.Run(c.lie, func(t *testing.T) {
				u := committed(t)
				before := u.Everything()
				var said strings.Builder
				cmd := u.Command("liar", "run", "-q", "--timeout", c.timeout, c.lie)
				cmd.Stdout, cmd.Stderr = io.Discard, &said
				if err := cmd.Run(); cmd.ProcessState.ExitCode() != c.status || !strings.Contains(said.String(), c.says) {
					t.Fatalf("%v: %s", err, &said)
				}
				if strings.ContainsAny(said.String(), "\x1b\a") || strings.Count(said.String(), "\n") > 1 {
					t.Errorf("the guest's words are not one line of text: %q", &said)
				}
				var own syscall.Rusage // a child's peak starts from its parent's, which the race detector makes high
				_ = syscall.Getrusage(syscall.RUSAGE_SELF, &own)
				if held := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10; held > max(c.mostMiB, own.Maxrss>>10) {
					t.Errorf("room held %d MiB", held)
				}
				if left := mounted(u.Home); len(left) > 0 {
					t.Errorf("something still runs in the room, which has %q", left)
				}
				lab.Same(t, "the project", before, u.Everything())
				if got := u.Must("room", "run", "cat", "work"); got != "work\n" {
					t.Errorf("the room's work is now %q", got)
				}
			})
		})
	}
}

// losesNoOutput reads nothing until the time limit has ended the room. By then more is left than the wire holds.
func losesNoOutput(t *testing.T) {
	u := lab.NewUser(t)
	cmd := u.Command("liar", "run", "-q", "--timeout", "1s", "none")
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if _, err := out.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	lab.Eventually(t, "the room's end", func() bool {
		time.Sleep(100 * time.Millisecond)
		return len(mounted(u.Home)) == 0
	})
	n, _ := io.Copy(io.Discard, out)
	if err := cmd.Wait(); err != nil || 1+n != 1<<20 {
		t.Errorf("%v, after %d bytes", err, 1+n)
	}
}

// The kinds of object in a pack.
const (
	treeObject  = 2
	blobObject  = 3
	deltaObject = 7
)

// object gives an entry of a pack that claims a size. A delta has a base.
func object(kind byte, size uint64, base, data []byte) []byte {
	entry := bytes.NewBuffer(append(binary.AppendUvarint([]byte{0x80 | kind<<4 | byte(size&15)}, size>>4), base...))
	packer := zlib.NewWriter(entry)
	_, _ = packer.Write(data)
	packer.Close()
	return entry.Bytes()
}

func pack(count uint32, objects ...[]byte) []byte {
	data := append(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), count), slices.Concat(objects...)...)
	sum := sha1.Sum(data)
	return append(data, sum[:]...)
}

func TestPromise8ALyingPackGetsNothingIntoTheRepository(t *testing.T) {
	t.Parallel()
	u := committed(t)
	trees, _ := filepath.Glob(u.Home + "/.local/state/room/*/main/tree/.git")
	repository := func() string { return u.Must("sh", "-ec", "find .git -type f | sort | xargs cksum") }
	before := repository()
	blob, id := object(blobObject, 1, nil, []byte("x")), sha1.Sum([]byte("blob 1\x00x"))
	tree := append([]byte("100644 ..\x00"), id[:]...)
	delta := append(binary.AppendUvarint([]byte{1}, 3<<30), 0x90, 1)
	for _, c := range []struct {
		name    string
		data    []byte
		endless bool
		says    string
	}{
		{"no pack", nil, true, "signature"},
		{"a pack with no end", pack(2, blob)[:12+len(blob)], true, "bad object"},
		{"half a pack", pack(2, blob)[:14], false, "EOF"},
		{"a pack without the commit", pack(1, blob), false, "does not have"},
		{"more after a pack", pack(1, blob), true, "does not have"},
		{"a tree that leads out", pack(2, blob, object(treeObject, uint64(len(tree)), nil, tree)), false, "hasDotdot"},
		{"a tree that claims 3 GiB", pack(1, object(treeObject, 3<<30, nil, tree)), false, "over limit"},
		{"a delta that claims 3 GiB", pack(2, blob, object(deltaObject, uint64(len(delta)), id[:], delta)), false, "over limit"},
		{"a pack that claims a billion objects", pack(1<<30, blob), false, "over limit"},
	} {
		os.Remove(trees[0] + "/endless")
		err := os.WriteFile(trees[0]+"/lie", c.data, 0o644)
		if err == nil && c.endless {
			err = os.WriteFile(trees[0]+"/endless", nil, 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
		if got := u.Try("liar", "apply"); got.Status != 1 || !strings.Contains(got.Stderr, "commits cannot be taken") || !strings.Contains(got.Stderr, c.says) {
			t.Errorf("%s: %+v", c.name, got)
		}
		if repository() != before || len(mounted(u.Home)) > 0 {
			t.Fatalf("%s has changed the repository, or still runs", c.name)
		}
	}
	if got := u.Must("sh", "-ec", "room apply; cat work; git log --format=%s"); got != "work\nroom\nhost\n" {
		t.Errorf("with an honest guest the project then has %q", got)
	}
}

// The host reads some of a room's files for what they mean, and a guest can make any of them anything.
func TestPromise8TheFilesThatTheHostReadsCanBeAnything(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]string{"fifo": `mkfifo "$f"`, "huge": `truncate -s 1T "$f"`, "link": `ln -s "$HOME/canary" "$f"`, "folder": `mkdir "$f"`} {
		t.Run(name, func(t *testing.T) {
			u := committed(t)
			canary := u.Write("../canary", "made-up-canary\n")
			u.Must("room", "run", "-q", "sh", "-ec", `mkdir -p .git/info .git/logs/refs
				for f in .gitignore .git/index .git/packed-refs .git/shallow .git/config .git/info/exclude .git/logs/refs/stash .git/objects/info/alternates; do rm -f "$f"; `+spoil+"; done")
			u.Must("git", "commit", "-q", "--allow-empty", "-m", "later") // so that a start has the room's git to update
			for _, command := range []string{"diff", "snapshot", "run true", "apply work"} {
				if got := u.Try(strings.Fields("room " + command)...); got.Status != 0 || strings.Contains(got.Stdout+got.Stderr, "made-up-canary") {
					t.Errorf("room %s: %+v", command, got)
				}
			}
			if got := u.Must("sh", "-ec", `cat work "$0"; git fsck; git log --format=%s`, canary); got != "work\nmade-up-canary\nlater\nhost\n" {
				t.Errorf("the host has %q", got)
			}
		})
	}
}
