//go:build !windows && !aswindows

package console

import (
	"fmt"
	"os"
	"strings"

	"github.com/agent-room/room/internal/text"
)

// ShowHunk prints a part of a file's diff on standard error, where the question about it follows. It escapes what could
// hide a change.
func ShowHunk(path, patch string) error {
	fmt.Fprintf(os.Stderr, "\n--- %s\n", text.Line(path))
	colour := IsTerminal(os.Stderr) && os.Getenv("NO_COLOR") == "" && !isDumb()
	return paint(os.Stderr, strings.NewReader(patch), colour)
}
