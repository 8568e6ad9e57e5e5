package terminal

import (
	"strings"
	"testing"
)

func FuzzLinesUndoesTheTerminalWhereverOutputIsCut(f *testing.F) {
	f.Add("a\nb\r\n\r", uint(2))
	f.Add("50%\r100%\n", uint(4))
	f.Fuzz(func(t *testing.T, printed string, cut uint) {
		shown := []byte(strings.ReplaceAll(printed, "\n", "\r\n"))
		cut %= uint(len(shown) + 1)
		var got strings.Builder
		w := Lines(&got)
		_, _ = w.Write(shown[:cut])
		_, _ = w.Write(shown[cut:])
		if err := w.Close(); err != nil || got.String() != printed {
			t.Errorf("got %q: %v", got.String(), err)
		}
	})
}
