//go:build linux && !asmac

package settings

import (
	"path/filepath"
	"testing"
)

func TestAJoiningCommandCanOnlyRepeatTheRunsSettings(t *testing.T) {
	const elsewhere = "a relative --mount, --hide or --include from another folder"
	in := scene{
		user:  "allow = ['file.com']\nhide = ['file/*']\nmount = ['~/data']\nmemory = '1G'\npids = 100\nask = true",
		flags: "--allow=flag.com --memory=2G --hide=a/* --hide=*.key --mount=../near --mount=~/data:lib --nested=false --from=HEAD",
	}.input(t)
	s, err := Resolve(in)
	must(t, err)
	for _, c := range []struct{ flags, dir, want string }{
		{"", "web", ""},
		{"--allow=flag.com --allow=file.com --memory=2G --pids=100 --ask --nested=false --from=HEAD", "web", ""},
		{"--stack=daily --workspace=copy --boundary=process --copy-ignored=false --desktop=false", "", ""},
		{"--env=A=1 --timeout=5 --clipboard", "", ""},
		{"--mount=../near --mount=~/data --hide=a/*", "", ""},
		{"--mount=~/data --hide=*.key", "web", ""},

		{"--allow=other.com", "", "another --allow"},
		{"--deny=other.com", "", "another --deny"},
		{"--memory=1G", "", "another --memory"},
		{"--cpus=0", "", "another --cpus"},
		{"--ask=false", "", "another --ask"},
		{"--nested", "", "another --nested"},
		{"--from=", "", "another --from"},
		{"--stack=secret", "", "another --stack"},
		{"--hide=file/*", "", "another --hide"},
		{"--desktop", "", "--desktop"},
		{"--unknown", "", "--unknown"},
		{"--mount=../near", "web", elsewhere},
		{"--mount=~/data:lib", "web", elsewhere},
		{"--hide=a/*", "web", elsewhere},
	} {
		if got := s.Conflict(flagsOf(c.flags), filepath.Join(in.Root, c.dir)); got != c.want {
			t.Errorf("%s in %q: got %q, want %q", c.flags, c.dir, got, c.want)
		}
	}
}

func TestAJoiningCommandHasSettingsOfItsOwn(t *testing.T) {
	in := scene{flags: "--env=SET --env=A=1 --timeout=1.5 --clipboard=false --mount=absent"}.input(t)
	c, err := ResolveCommand(in.Flags, in.LookupEnv)
	must(t, err)
	if got := brief(in, c.Env, c.Timeout, *c.Clipboard, in.Flags.Shared()); got != "map[A:1 SET:host] 1.5s false [--mount=absent]" {
		t.Errorf("got %s", got)
	}
}
