//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m, shareGoCaches) }

// shareGoCaches lets the tests compile, with nothing to download and little to do.
func shareGoCaches(string) ([]string, error) {
	if _, err := output("../..", []string{"CGO_ENABLED=0"}, "go", "list", "-deps", mainPackage); err != nil {
		return nil, err
	}
	caches, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE").Output()
	build, modules, _ := strings.Cut(strings.TrimSpace(string(caches)), "\n")
	return []string{"GOCACHE=" + build, "GOMODCACHE=" + modules}, err
}

// A newcomer has a clone of these sources, made from a git URL, with a release's tag.
type newcomer struct {
	*lab.User
	checkout string
}

// Go notes the tag in the module cache, so it is one that no release will have.
const tag = "v0.0.1-test.1"

func newNewcomer(t *testing.T) newcomer {
	t.Helper()
	lab.Need(t, "git", "unshare", "mount")
	checkout, _ := filepath.Abs("../..")
	n := newcomer{lab.NewUser(t), checkout}
	n.Env = append(n.Env, "GOCACHE="+os.Getenv("GOCACHE"), "GOMODCACHE="+os.Getenv("GOMODCACHE"), "GOPROXY=off", "GOTOOLCHAIN=local", "CGO_ENABLED=0")
	n.Must("sh", "-ec", `git init -q --bare ~/origin
		(export GIT_DIR=~/origin GIT_WORK_TREE="$0"; cd "$0"; git add -A; git -c gc.auto=0 -c maintenance.auto=false commit -qm release; git tag $1)
		git clone -q "file://$HOME/origin" ~/clone`, checkout, tag)
	return n
}

// sh runs a script as a user that the machine does not know, with no capability. The clone hides the checkout: at that
// path, Go finds all its packages in the cache.
func (n newcomer) sh(script string) string {
	const enter = `mount --bind ~/clone "$0"; cd "$0"; exec unshare --map-user=4242 --map-group=4242 sh -ec "exec 2>&1; $1"`
	result := n.Try("unshare", "--map-root-user", "--mount", "sh", "-ec", enter, n.checkout, script)
	if result.Status != 0 {
		return "failed: " + result.Stdout + result.Stderr
	}
	return result.Stdout
}

func expect(t *testing.T, got string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(got) || strings.HasPrefix(got, "failed: ") {
			t.Fatalf("want %s, got:\n%s", pattern, got)
		}
	}
}

// firstExample gives the arguments of the README's first room run.
func firstExample(t *testing.T) string {
	t.Helper()
	readme, err := os.ReadFile("../../README.md")
	match := regexp.MustCompile(`(?m)^(?:go run \./cmd/)?room (run .*)$`).FindSubmatch(readme)
	if match == nil {
		t.Fatalf("the README has no example (%v)", err)
	}
	return string(match[1])
}

// tryExample checks what the README says of it: a bare home, a refused request and a change that stays in the room.
func (n newcomer) tryExample(t *testing.T, folder, room string) {
	t.Helper()
	n.Write("../canary", "")
	got := n.sh("cd " + folder + "\n" + room + " " + firstExample(t) + "\ntest ! -e new.txt")
	expect(t, got, `main \(new\): process boundary`, `(?m)^\.gitconfig$`, `room allow 'GET,HEAD example\.com'`, `1 file changed`)
	if strings.Contains(got, "canary") {
		t.Errorf("the room saw the home folder:\n%s", got)
	}
}

func TestANewUserCanInstallAndRunTheFirstExample(t *testing.T) {
	n := newNewcomer(t)
	version := "(?m)^room " + regexp.QuoteMeta(tag) + " go"

	t.Run("clone", func(t *testing.T) {
		expect(t, n.sh("GOBIN=~/bin go install -ldflags=-s ./cmd/room; ~/bin/room --version"), version)
		n.tryExample(t, ".", "~/bin/room")
	})

	t.Run("package", func(t *testing.T) {
		lab.Need(t, "dpkg", "dpkg-deb")
		expect(t, n.sh("umask 077; go run -ldflags=-s ./packaging/release -trimpath=false -targets linux/"+runtime.GOARCH+"; cd dist; sha256sum -c SHA256SUMS"),
			`room_0\.0\.1~test\.1_\w+\.deb: OK`, `room_0\.0\.1-test\.1_linux_\w+\.tar\.gz: OK`)
		// What the machine's own dpkg.cfg says of logs and manuals is overruled, and its git is in another root.
		const dpkg = "unshare --map-root-user dpkg --root=$HOME/root --log=/dev/null --path-include='*' --force-script-chrootless,bad-path,depends "
		expect(t, n.sh("mkdir -p ~/root/var/lib/dpkg; "+dpkg+"--install dist/*.deb"), "Setting up room")
		expect(t, n.sh("~/root/usr/bin/room --version"), version)
		n.tryExample(t, n.Project, "~/root/usr/bin/room")

		expect(t, n.sh(`tar -xzf dist/*.tar.gz -C ~; cd ~/root/usr
			cmp bin/room ~/room_*/room
			bin/room doctor --apparmor-profile | sed "s|$HOME/root||" | cmp share/room/apparmor/room
			bin/room completion bash | cmp share/bash-completion/completions/room
			bin/room completion zsh | cmp share/zsh/vendor-completions/_room
			bin/room completion fish | cmp share/fish/vendor_completions.d/room.fish
			zcat share/man/man1/room.1.gz share/doc/room/NOTICES.gz`), `"room `+tag+`"`, `== github\.com/spf13/cobra/LICENSE`)
		expect(t, n.sh(`dpkg-deb --contents dist/*.deb | cut -d' ' -f1,2 | LC_ALL=C sort -u`), `\A-rw-r--r-- root/root\n-rwxr-xr-x root/root\ndrwxr-xr-x root/root\n\z`)
		expect(t, n.sh(dpkg+"--purge room > /dev/null 2>&1; find ~/root -path '*/var/lib/dpkg' -prune -o ! -type d -print"), `\A\z`)
	})
}
