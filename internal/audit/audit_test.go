//go:build unix

package audit

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// planted is in every made-up credential, and must be in no report or error.
const planted = "hunter2"

func newHost(t testing.TB) Host {
	t.Helper()
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	h := Host{Home: top + "/home", Dir: top + "/home/app", Project: top + "/home/app"}
	write(t, h, "README", "")
	return h
}

func write(t testing.TB, h Host, name, content string) {
	t.Helper()
	name = filepath.Join(h.Dir, name)
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

// check wants exactly these ids, a warning's with a ? after it. If want starts with !, it wants an error that holds the rest.
func check(t *testing.T, h Host, r Request, about, want string) {
	t.Helper()
	report, err := h.Audit(r)
	if shown := fmt.Sprint(report, err); strings.Contains(strings.ToLower(shown), planted) {
		t.Errorf("%.200s: a credential is shown in %s", about, shown)
	}
	if part, fails := strings.CutPrefix(want, "!"); fails || err != nil {
		if !fails || err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%.200s: got error %v, want %s", about, err, want)
		}
		return
	}
	var ids []string
	for _, f := range report.Findings {
		if f.Severity == Warning {
			f.ID += "?"
		}
		ids = append(ids, f.ID)
	}
	if got := strings.Join(slices.Compact(ids), " "); got != want {
		t.Errorf("%.200s: got %q, want %q", about, got, want)
	}
}

func TestUnsafeFilesAreNotOpened(t *testing.T) {
	h := newHost(t)
	write(t, h, "../.aws/credentials", "services: {a: {privileged: true}}")
	write(t, h, "big.yaml", strings.Repeat("#", maxSize+1))
	if err := syscall.Mkfifo(h.Dir+"/fifo.yaml", 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("../.aws/credentials", h.Dir+"/link.yaml"); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"../.aws/credentials": "may hold credentials", "link.yaml": "may hold credentials", "big.yaml": "over 256 KiB",
		"fifo.yaml": "not a regular file", "/dev/zero": "not a regular file", ".": "not a regular file", "none.yaml": "no such file",
	} {
		check(t, h, Request{Files: []string{name}}, name, "!"+want)
		write(t, h, "compose.yaml", "include: ["+name+"]")
		check(t, h, Request{}, "including "+name, "not-read")
	}
}

func TestContentGivenAsANameIsNotShown(t *testing.T) {
	check(t, newHost(t), Request{Files: []string{"environment:\n  DB_PASSWORD: hunter2\n"}}, "content", "!cannot read (several lines)")
}

func TestDocsNameEveryID(t *testing.T) {
	rules, err := os.ReadFile("finding.go")
	if err != nil {
		t.Fatal(err)
	}
	docs, err := os.ReadFile("../../docs/audit.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, after := range strings.Split(string(rules), `= rule{"`)[1:] {
		if id, _, _ := strings.Cut(after, `"`); !strings.Contains(string(docs), "`"+id+"`") {
			t.Errorf("docs/audit.md lacks %s", id)
		}
	}
}
