package text

import (
	"strings"
	"testing"
)

func TestMeant(t *testing.T) {
	choices := strings.Fields("run rm ls log reset restore apply snapshot fix-login Docs a")
	for word, want := range map[string]string{
		"rnu": "run", "sl": "ls", "aply": "apply", "APPLY": "apply", "snap": "snapshot", "fix": "fix-login", "fixlogn": "fix-login",
		"docs": "Docs", "rest": "restore", "npm": "", "go": "", "test": "", "b": "", "": "",
	} {
		if got := Meant(word, choices); got != want {
			t.Errorf("Meant(%q) = %q, want %q", word, got, want)
		}
	}
}
