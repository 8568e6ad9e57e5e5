//go:build !windows && !aswindows

package console

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/text"
)

// ShowDiff writes a diff exactly to a pipe or file. On a terminal it adds colour and a pager, and escapes
// what could hide a change. The pager is not looked for in writable.
func ShowDiff(write func(io.Writer) error, paged bool, writable hostpath.Writable) error {
	if !IsTerminal(os.Stdout) {
		err := write(os.Stdout)
		if errors.Is(err, syscall.EPIPE) {
			return Exit(128 + syscall.SIGPIPE)
		}
		return err
	}
	var out io.Writer = os.Stdout
	dumb := isDumb()
	if paged && !dumb {
		if input, wait := startPager(writable); input != nil {
			defer wait()
			out = input
		}
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(write(writer)) }()
	if err := paint(out, reader, os.Getenv("NO_COLOR") == "" && !dumb); !errors.Is(err, syscall.EPIPE) { // else the user has quit the pager
		return err
	}
	return nil
}

// isDumb reports whether the terminal can show only plain lines.
func isDumb() bool { return os.Getenv("TERM") == "dumb" || os.Getenv("TERM") == "" }

// startPager starts $PAGER, or less. With neither it gives nil.
func startPager(writable hostpath.Writable) (input io.Writer, wait func()) {
	pager, set := os.LookupEnv("PAGER")
	if !set {
		pager = "less"
	}
	pager, err := pinProgram(pager, writable)
	if err != nil {
		return nil, nil
	}
	cmd := writable.Command(context.Background(), "sh", "-c", pager)
	// As git has it: quit if one screen is enough, pass colours, and leave the text on the screen.
	cmd.Env = append(writable.Environ(pager), "LESS="+cmp.Or(os.Getenv("LESS"), "-FX")+" -R")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	pipe, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return nil, nil
	}
	// Ctrl-C is the pager's: ending before it does would leave it fighting the shell for the terminal.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, syscall.SIGINT, syscall.SIGQUIT)
	return pipe, func() {
		pipe.Close()
		_ = cmd.Wait() // it has shown its own complaints
		signal.Stop(interrupts)
	}
}

// pinProgram gives a command line of the user's with the full path of its program, which is not looked for in writable.
// The shell would search again, and trust any link.
func pinProgram(line string, writable hostpath.Writable) (string, error) {
	words := strings.Fields(line)
	if len(words) == 0 {
		return "", exec.ErrNotFound
	}
	if strings.ContainsAny(words[0], "=$~'\"") {
		return line, nil
	}
	file, err := writable.LookPath(words[0])
	return strings.Replace(line, words[0], text.Shell(file), 1), err
}

func paint(out io.Writer, patch io.Reader, colour bool) error {
	lines, inHeader := bufio.NewReader(patch), false
	for {
		line, err := lines.ReadString('\n')
		if line == "" && errors.Is(err, io.EOF) {
			return nil
		} else if line == "" {
			return err
		}
		style := ""
		switch {
		case strings.HasPrefix(line, "@@"):
			style, inHeader = "36", false
		case strings.HasPrefix(line, "commit "):
			style, inHeader = "33", false
		case inHeader || strings.HasPrefix(line, "diff --git "):
			style, inHeader = "1", true
		case line[0] == '+':
			style = "32"
		case line[0] == '-':
			style = "31"
		}
		line = text.Block(strings.TrimSuffix(line, "\n"))
		if colour && style != "" {
			line = "\x1b[" + style + "m" + line + "\x1b[m"
		}
		if _, err := fmt.Fprintln(out, line); err != nil {
			return err
		}
	}
}
