package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"testing"
)

func TestAFullDiskIsNamedOnce(t *testing.T) {
	full := func(path string) error { return &fs.PathError{Op: "write", Path: path, Err: syscall.ENOSPC} }
	other := errors.New("other")
	for want, err := range map[string]error{
		"write a: FULL":       errors.Join(full("a"), full("b"), full("a")),
		"other|write a: FULL": errors.Join(other, full("a"), full("b")),
		"applying: write a: FULL|write c: FULL; retry": fmt.Errorf("applying: %w; retry", errors.Join(full("a"), full("b"), full("c"))),
	} {
		want = strings.ReplaceAll(want, "FULL", syscall.ENOSPC.Error())
		if got := strings.Join(withoutRepeats(err), "|"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
