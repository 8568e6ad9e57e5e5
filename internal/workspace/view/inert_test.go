package view

import (
	"path"
	"path/filepath"
	"strings"
	"testing"
)

func TestInertNames(t *testing.T) {
	for name, want := range map[string]string{
		"src/main.go":                "src/main.go",
		"head/a":                     "head/a",
		"a/.ENVRC":                   "a/.ENVRC.inert",
		".vscode/tasks.json":         ".vscode/tasks.json.inert",
		".idea/a/b.xml":              ".idea.inert/a/b.xml",
		".claude/.envrc":             ".claude.inert/.envrc.inert",
		".github/workflows/ci.yml":   ".github/workflows.inert/ci.yml",
		"repo/HEAD":                  "repo/HEAD.inert",
		"repo/Head.":                 "repo/Head..inert",
		"node_modules/lint/index.js": "node_modules.inert/lint/index.js",
		"repo/HEAD.inert":            "repo/HEAD.inert.inert",
	} {
		if got := inertName(name, false); got != want {
			t.Errorf("inertName(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestSafeLinks(t *testing.T) {
	for link, want := range map[string]bool{
		"a b": true, "d/a ../b": true, "d/a ./b/": true, "a .": true,
		"a ..": false, "d/a ../../b": false, "a /b": false, "a b/..": false, "a .git/config": false, "a .GIT": false,
		".vscode conf": false, "d/HEAD b": false, "node_modules lib": false, "package.json b": false,
	} {
		name, target, _ := strings.Cut(link, " ")
		if got := isSafeLink(name, target); got != want {
			t.Errorf("isSafeLink(%q, %q) = %v", name, target, got)
		}
	}
}

func FuzzNoTwoFilesShareAPath(f *testing.F) {
	f.Add("a", "a.inert", true, false)
	f.Add("x.inert/a", "x.inert/a.inert", true, false)
	f.Add(".idea/a", ".idea.inert/a", true, true)
	f.Fuzz(func(t *testing.T, a, b string, aCalledOut, bCalledOut bool) {
		valid := func(name string) bool { return filepath.IsLocal(name) && path.Clean(name) == name }
		if a != b && valid(a) && valid(b) && inertName(a, aCalledOut) == inertName(b, bCalledOut) {
			t.Errorf("%q and %q share a path", a, b)
		}
	})
}
