package terminal

import "testing"

func TestOnlyWhatWasLeftOnIsUndone(t *testing.T) {
	for output, want := range map[string]string{
		"plain text": "",
		"\x1b[?1049h\x1b[?25l\x1b[31mx\x1b[0m\x1b[?25h\x1b[?1049l": "",
		"\x1b[?1049;1000h\x1b[?25l":                                "\x1b[?1000l\x1b[?1049l\x1b[?25h",
		"\x1b[>1u\x1b[>1u\x1b[>1u\x1b[<u\x1b[>4;2m":                "\x1b[<2u\x1b[>4m",
		"\x1b\x1b[8m":  "\x1b[m",
		"\x1b[?12345h": "",
	} {
		var m modes
		m.watch([]byte(output))
		if got := m.undo(); got != want {
			t.Errorf("after %q: got %q, want %q", output, got, want)
		}
	}
}

func FuzzModesDoNotDependOnChunks(f *testing.F) {
	f.Add([]byte("a\x1b[?1049h\x1b[>1u"), uint(4))
	f.Fuzz(func(t *testing.T, output []byte, at uint) {
		var whole, split modes
		at %= uint(len(output) + 1)
		whole.watch(output)
		split.watch(output[:at])
		split.watch(output[at:])
		if whole.undo() != split.undo() {
			t.Errorf("%q against %q", whole.undo(), split.undo())
		}
	})
}
