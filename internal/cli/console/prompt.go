//go:build !windows && !aswindows

package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/text"
)

// AskHidden reads what is typed or pasted at the terminal, without showing it. It edits the line itself, since the
// terminal's own editor cuts a long token short, and it takes all lines of a paste, or the shell would get the rest.
func AskHidden(ctx context.Context, prompt string) ([]byte, error) {
	fd := int(os.Stdin.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	defer fmt.Fprintln(os.Stderr)
	defer func() { _ = term.Restore(fd, state) }()
	fmt.Fprint(os.Stderr, prompt)

	const interrupt, end, kill, backspace, erase, longest = 3, 4, 21, 8, 127, 1 << 20
	var typed []byte
	for entered, input := false, make([]byte, 4096); len(typed) < longest; {
		ready, err := posix.Readable(fd, 50)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case !ready && err == nil && entered:
			return typed, nil
		case !ready && err == nil || errors.Is(err, unix.EINTR):
			continue
		}
		n, err := os.Stdin.Read(input)
		if err != nil {
			return nil, fmt.Errorf("reading the terminal: %w; pipe the value in instead", err)
		}
		for _, b := range input[:n] {
			switch b {
			case interrupt:
				return nil, Exit(128 + unix.SIGINT)
			case '\r', '\n', end:
				typed, entered = append(typed, '\n'), true
			case kill:
				typed = typed[:0]
			case backspace, erase:
				_, size := utf8.DecodeLastRune(typed)
				typed = typed[:len(typed)-size]
			default:
				typed = append(typed, b)
			}
		}
	}
	return typed, nil
}

// Agrees asks a question to which the answer is no, unless it is yes.
func Agrees(ctx context.Context, question string) bool {
	word := strings.ToLower(Ask(ctx, question+" [y/N]"))
	return word == "y" || word == "yes"
}

// Ask returns the line that the user answers with, or "" if they give none.
func Ask(ctx context.Context, question string) string {
	line, _ := AskLine(ctx, question)
	return line
}

// AskLine is Ask, and says why there is no answer. It reads no further than the line, so answers can be piped in.
func AskLine(ctx context.Context, question string) (string, error) {
	fmt.Fprintf(os.Stderr, "room: %s ", question)
	var line []byte
	done := make(chan error, 1)
	go func() {
		for next := make([]byte, 1); ; line = append(line, next[0]) {
			_, err := os.Stdin.Read(next)
			if errors.Is(err, io.EOF) && len(line) > 0 || err == nil && next[0] == '\n' {
				done <- nil
				return
			} else if err != nil {
				done <- err
				return
			}
		}
	}()
	select {
	case err := <-done:
		if !IsTerminal(os.Stdin) { // nothing has echoed the end of the line
			fmt.Fprintln(os.Stderr)
		}
		return strings.TrimSpace(text.TrimBOM(string(line))), err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}
