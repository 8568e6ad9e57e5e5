package text

import (
	"os/exec"
	"testing"
)

func TestLineShowsWhatWouldControlATerminal(t *testing.T) {
	for in, want := range map[string]string{
		"plain é 日本":        "plain é 日本",
		"a\x1b[2Jb\r\n\t":   `a\x1b[2Jb\r\n\t`,
		"\u009b\u202e\xffx": `\u009b\u202e\xffx`,
	} {
		if got := Line(in); got != want {
			t.Errorf("Line(%q) = %q, want %q", in, got, want)
		}
	}
	if got := Block("a\tb\n\r"); got != "a\tb\n\\r" {
		t.Errorf("Block gave %q", got)
	}
}

func TestShellWordsSurviveAShell(t *testing.T) {
	for _, word := range []string{"", "plain", "two words", "it's", "$(echo x)`echo y`", "*", "~", "a;b|c&d", `\"`, "é", "#x"} {
		if got, err := exec.Command("sh", "-c", "printf %s. "+Shell(word)).Output(); err != nil || string(got) != word+"." {
			t.Errorf("%q came back as %q (%v)", word, got, err)
		}
	}
}

func TestVariableShortensOnlyWhatLooksLikeAKey(t *testing.T) {
	for in, want := range map[string]string{
		"GH_TOKEN": "GH_TOKEN", "SOME_RATHER_LONG_NAME_2": "SOME_RATHER_LONG_NAME_2", "npm_config_registry": "npm_config_registry",
		"ghp_madeUp0123456789": "ghp_...", "AKIAMADEUP0123456789": "AKIA...", "sk-made-up-0123456789": "sk-m...", "KEY=short": "KEY=...",
	} {
		if got := Variable(in); got != want {
			t.Errorf("Variable(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestSize(t *testing.T) {
	for bytes, want := range map[int64]string{0: "0 kB", 12_288: "12 kB", 999_600: "1.0 MB", 15_400_000: "15 MB", 1_500_000_000: "1.5 GB"} {
		if got := Size(bytes); got != want {
			t.Errorf("%d: got %s", bytes, got)
		}
	}
}
