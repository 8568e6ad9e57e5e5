package reachable

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A project is a real repository, beside which its views lie.
type project struct {
	*testing.T
	home     string
	hashSize int
	walked   int // how many objects and commits git has listed for the last view
}

func newProject(t *testing.T, format string) *project {
	p := &project{T: t, home: t.TempDir(), hashSize: map[string]int{"sha1": 20, "sha256": 32}[format]}
	p.sh(`git init -qb main --object-format=` + format + ` .
		for i in $(seq 12); do seq $i 200 > file; echo $i > new$i; git add .; git commit -qm $i; done`)
	return p
}

func (p *project) env() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + p.home, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com",
	}
}

func (p *project) sh(script string) string {
	p.Helper()
	var complaint bytes.Buffer
	cmd := exec.Command("sh", "-ec", "mkdir -p ~/project; cd ~/project; "+script)
	cmd.Env, cmd.Stderr = p.env(), &complaint
	out, err := cmd.Output()
	if err != nil {
		p.Fatalf("%s: %v: %s", script, err, &complaint)
	}
	return strings.TrimSpace(string(out))
}

func (p *project) view(name string) View {
	return View{
		Dir: filepath.Join(p.home, "views", name), Source: filepath.Join(p.home, "project/.git/objects"), Link: os.Link,
		Peers: func() []string {
			all, _ := filepath.Glob(p.home + "/views/*")
			return slices.DeleteFunc(all, func(dir string) bool { return filepath.Base(dir) == name })
		},
		Git: func(ctx context.Context, gitDir, input string, args ...string) (string, error) {
			cmd := exec.CommandContext(ctx, "git", args...)
			cmd.Env, cmd.Stdin = append(p.env(), "GIT_DIR="+gitDir), strings.NewReader(input)
			out, err := cmd.Output()
			if args[0] == "rev-list" {
				p.walked += bytes.Count(out, []byte("\n"))
			}
			return string(out), err
		},
	}
}

// add gives a view the project's branches and tags.
func (p *project) add(name string, objects ...string) {
	p.Helper()
	p.walked = 0
	repo := Repository{HashSize: p.hashSize, Shallow: p.sh("cat .git/shallow 2>/dev/null || true")}
	selected := Selection{Tips: strings.Fields(p.sh("git rev-parse --branches --tags")), Head: p.sh("git rev-parse HEAD"), Objects: objects}
	if err := p.view(name).Add(p.Context(), repo, selected); err != nil {
		p.Fatal(err)
	}
}

// want compares a view with what git finds from the project's branches and tags, and from some more objects.
func (p *project) want(name string, more ...string) {
	p.Helper()
	want := p.sh("git rev-list --objects --no-object-names --missing=allow-any --branches --tags " + strings.Join(more, " ") + " | sort")
	got := p.sh("GIT_OBJECT_DIRECTORY=~/views/" + name + "/objects git cat-file --batch-all-objects --batch-check='%(objectname)' | sort")
	if got != want {
		p.Errorf("%s has %d objects, and should have these %d:\n%s", name, len(strings.Fields(got)), len(strings.Fields(want)), want)
	}
}

// ownPacks counts a view's packs that nothing else has.
func (p *project) ownPacks(name string) int {
	return len(strings.Fields(p.sh("find ~/views/" + name + " -name '*.pack' -links 1")))
}

func TestAPackIsLinkedOnlyIfItHoldsNothingElse(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		p := newProject(t, format)
		p.sh("git tag -am tag tag; git gc -q")
		p.add("pure")
		p.want("pure")
		if n := p.ownPacks("pure"); n != 0 {
			t.Errorf("%s: it wrote %d packs in place of a link", format, n)
		}
		p.sh("rm -r ~/views; echo secret > file; git stash -q; git gc -q")
		p.add("mixed")
		p.want("mixed")
	}
}

func TestOnlyNewHistoryIsWalked(t *testing.T) {
	p := newProject(t, "sha1")
	p.sh("echo secret > file; git stash -q; git gc -q")
	p.add("first")
	p.sh("echo more > file; git commit -qam more; git gc -q")
	for _, name := range []string{"second", "first"} {
		p.add(name)
		p.want(name)
		if p.walked != 3 || p.ownPacks(name) > 1 {
			t.Errorf("%s walked %d objects for a commit, a tree and a blob, and has %d packs of its own", name, p.walked, p.ownPacks(name))
		}
	}
}

func TestANewViewLacksWhatWasDropped(t *testing.T) {
	for _, drop := range []string{
		"git commit -q --amend -m amended", "git reset -q --hard HEAD~2", "git branch -qD side", "git tag -d tag",
		"git reset -q --hard HEAD~2; git reflog expire --expire=now --all; git gc -q --prune=now",
	} {
		p := newProject(t, "sha1")
		p.sh("git tag -am tag tag HEAD~3; git branch side $(git commit-tree -m side -p HEAD~4 HEAD^{tree}); echo secret > file; git stash -q; git gc -q")
		p.add("old", p.sh("git rev-parse stash:file"))
		p.sh(drop)
		p.add("new")
		p.want("new")
		if p.ownPacks("old") > 2 {
			t.Errorf("%s: the older history is not shared", drop)
		}
	}
}

func TestALayerHasWhatItsViewHadSingly(t *testing.T) {
	p := newProject(t, "sha1")
	p.sh("echo staged > file; git add file; git gc -q")
	p.add("first", p.sh("git rev-parse :file"))
	p.sh("git commit -qm staged")
	p.add("first")
	p.add("second")
	p.want("second")
}

func TestAViewFollowsAShallowOrPartialClone(t *testing.T) {
	for clone, fetch := range map[string]string{"--depth=2": "git fetch -q --unshallow", "--filter=blob:none": "git log -p >/dev/null"} {
		p := newProject(t, "sha1")
		p.sh("git config uploadpack.allowFilter true; mv ~/project ~/origin; cd; git clone -q " + clone + " file://$HOME/origin project")
		p.add("view")
		p.want("view")
		p.sh(fetch)
		p.add("view")
		p.want("view")
		p.sh("GIT_OBJECT_DIRECTORY=~/views/view/objects git fsck")
	}
}

func TestAnEmptiedViewComesBackWhole(t *testing.T) {
	p := newProject(t, "sha1")
	single := p.sh("git gc -q; echo single | git hash-object -w --stdin")
	p.add("view", single)
	if err := p.view("view").Empty([]int{20, 32}); err != nil {
		t.Fatal(err)
	}
	p.sh("test ! -e ~/views/view/objects")
	p.add("view")
	p.want("view", single)
}

func TestADamagedRecordOrPeerCostsOnlyTime(t *testing.T) {
	p := newProject(t, "sha1")
	p.sh("echo secret > file; git stash -q; git gc -q")
	p.add("first")
	for i, damage := range []string{"rm first/objects/pack/*.pack", "rm -r first; : > view0/record"} {
		p.sh("cd ~/views; " + damage)
		name := fmt.Sprint("view", i)
		p.add(name)
		p.want(name)
	}
}

func FuzzParseIndex(f *testing.F) {
	empty := slices.Concat([]byte(indexMagic), make([]byte, 256*4+2*20))
	one := slices.Concat(empty, make([]byte, 28))
	one[namesStart-1] = 1
	f.Add(empty)
	f.Add(one)
	f.Fuzz(func(t *testing.T, data []byte) {
		index, err := parseIndex(data, 20)
		if err != nil {
			return
		}
		count := 0
		index.all(func([]byte) bool { count++; return true })
		index.contains(make([]byte, 20)) // which must not panic
		if count != index.count {
			t.Errorf("it lists %d of %d", count, index.count)
		}
	})
}
