//go:build linux

package main

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// Each archive was made by testdata/formats/make.sh with a release that stored that format.
func TestRoomsOfEarlierReleasesOpenWhole(t *testing.T) {
	archives, _ := filepath.Glob("testdata/formats/*.tar.gz")
	if len(archives) == 0 {
		t.Fatal("no archives")
	}
	for _, archive := range archives {
		u := lab.NewUser(t)
		archive, _ = filepath.Abs(archive)
		state := fmt.Sprintf(".local/state/room/project-%.8x", sha256.Sum256([]byte(u.Project)))
		u.Must("sh", "-ec", `cd; tar -xz --no-same-owner -f "$0"; mkdir -p .local/state/room; mv state $1; sed -i "s|PROJECT|$2|" $1/main/room.json`, archive, state, u.Project)
		for _, step := range [][2]string{
			{"room diff --name-status", "D\tdeleted\nA\tnew\nM\ttracked\nM\tuntracked\n"},
			{"room run sh -c 'cat ~/history; ls cache; test ! -e .env && git log --format=%s' 2>&1 | sed 's/.*allows/allows/;$d'", "allows example.com; no secrets\nroom: left out, since git ignores them: cache; bring one in with --include GLOB\nnew\nnew\nroom\nhost\n"},
			{"echo mine | tee -a tracked >> untracked; room apply; git log --format=%s; cat tracked untracked | grep '[a-z]'", "room\nhost\nroom\nmine\nroom\nmine\n"},
			{"room undo; git log --format=%s; head -1 tracked; tail -1 ~/.local/state/room/*/main/replaced/*/applied", "host\n1\nmine\n"},
		} {
			if got := u.Must("sh", "-ec", step[0]); got != step[1] {
				t.Errorf("%s: %s: got %q, want %q", filepath.Base(archive), step[0], got, step[1])
			}
		}
	}
}

func TestARoomOfAnEarlierReleaseKeepsOnlyTheObjectsOfItsWork(t *testing.T) {
	u := lab.NewUser(t)
	archive, _ := filepath.Abs("testdata/formats/2.tar.gz")
	state := fmt.Sprintf(".local/state/room/project-%.8x", sha256.Sum256([]byte(u.Project)))
	u.Must("sh", "-ec", `cd; tar -xz --no-same-owner -f "$0"; mkdir -p .local/state/room; mv state $1; sed -i "s|PROJECT|$2|" $1/main/room.json`, archive, state, u.Project)
	// That release lent it every object, and its git stored none that it could borrow.
	u.Must("sh", "-ec", `cd ~/$0/main; export GIT_DIR=tree/.git GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/objects
		lend() { echo lent-$1 | GIT_OBJECT_DIRECTORY=objects git hash-object -w --stdin; }
		git update-index --add --cacheinfo 100644,$(lend staged),staged
		tree=$(printf '100644 blob %s\tfile\n' $(lend committed) | git mktree)
		git update-ref refs/heads/side $(git -c user.name=a -c user.email=a@example.com commit-tree -m side $tree)
		lend unused`, state)
	const want = "lent-committed\nlent-staged\n"
	if got := u.Must("room", "run", "sh", "-ec", "git fsck --no-dangling; git cat-file --batch-all-objects --batch | grep -a ^lent- | sort"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
