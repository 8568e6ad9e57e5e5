package callout

import (
	"path"
	"testing"
)

func TestNames(t *testing.T) {
	for name, want := range map[string][2]bool{ // as a file, and as a link
		".envrc":                      {true, true},
		"a/b/.ENVRC":                  {true, true},
		".v\u017fcode/tasks.json":     {true, true},
		"app/.github/workflows/x.yml": {true, true},
		".claude/settings.local.json": {true, true},
		".github/work\ufb02ows/x.yml": {true, true},
		"Jenkins\ufb01le":             {true, true},
		"Jenkinsfile":                 {true, true},
		".vscode":                     {false, true},
		".github":                     {false, true},
		".vscode/extensions.json":     {false, false},
		".github/CODEOWNERS":          {false, false},
		"workflows/x.yml":             {false, false},
		"bathroom.toml":               {false, false},
	} {
		if got := [2]bool{File(name) != "", Link(name) != ""}; got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestTheGlobsAreValid(t *testing.T) {
	for _, p := range patterns {
		if _, err := path.Match(path.Join(p.parts...), ""); err != nil {
			t.Errorf("%q: %v", p.parts, err)
		}
	}
}
