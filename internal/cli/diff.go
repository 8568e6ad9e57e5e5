package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

func (a *app) diff() *cobra.Command {
	var stat, nameStatus bool
	cmd := &cobra.Command{
		Use:   "diff [flags] [PATH...]",
		Short: "Show what the room has changed",
		Long:  "Show what the room has changed. Piped, the output is a patch that git apply takes.",
		Example: `  room diff
  room diff --stat src/
  room diff > fix.patch`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			format := workspace.Patch
			switch {
			case stat && nameStatus:
				return errors.New("--stat and --name-status are two formats; choose one")
			case stat:
				format = workspace.Stat
			case nameStatus:
				format = workspace.NameStatus
			}
			ctx := cmd.Context()
			var diff *workspace.Diff
			r, changes, err := a.review(ctx, paths, func(w *workspace.Workspace, changes workspace.Changes) (err error) {
				if len(changes.Files) > 0 && !a.json {
					diff, err = w.Diff(ctx, changes.Files)
				}
				return err
			})
			if err != nil {
				return err
			}
			if diff != nil {
				defer diff.Close()
				if err := show(ctx, diff, format); err != nil {
					return err
				}
			} else {
				a.say("no changes")
			}
			a.sayLeftOut(r, changes)
			return report(a, os.Stdout, diffReport{r.Name, changes})
		},
	}
	cmd.Flags().BoolVar(&stat, "stat", false, "show how much each file changed")
	cmd.Flags().BoolVar(&nameStatus, "name-status", false, "show each file's name and how it changed")
	return cmd
}

type diffReport struct {
	Room string `json:"room"`
	workspace.Changes
}

// review calls f with the room's changes at the given paths, while they cannot be synced or applied by anyone else.
func (a *app) review(ctx context.Context, paths []string, f func(*workspace.Workspace, workspace.Changes) error) (r *room.Room, changes workspace.Changes, err error) {
	if r, err = a.room(); err != nil {
		return nil, changes, err
	}
	inside, err := r.InProject(paths)
	if err != nil {
		return nil, changes, err
	}
	err = r.Review(ctx, func(w *workspace.Workspace) (err error) {
		if changes, err = w.Changes(ctx); err != nil {
			return err
		}
		for i, path := range inside {
			if !w.Knows(path) {
				return fmt.Errorf("%q is in neither the room nor the project; %s lists the changes", paths[i], r.Command("diff", "--name-status"))
			}
		}
		changes = changes.Select(inside)
		return f(w, changes)
	})
	return r, changes, err
}

func (a *app) sayLeftOut(r *room.Room, changes workspace.Changes) {
	a.saySkipped("left out, and kept in "+r.Tree(), changes.Skipped)
	if changes.Ignored > 0 {
		a.say("left out %s that git ignores", text.Count(changes.Ignored, "new or changed path"))
	}
}

// show writes a diff exactly to a pipe or file. On a terminal it adds colour, and escapes what could hide a change.
func show(ctx context.Context, diff *workspace.Diff, format workspace.Format) error {
	if !term.IsTerminal(int(os.Stdout.Fd())) {
		err := diff.Write(ctx, os.Stdout, format)
		if errors.Is(err, syscall.EPIPE) {
			return exit(128 + syscall.SIGPIPE)
		}
		return err
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(diff.Write(ctx, writer, format)) }()
	return paint(os.Stdout, reader, os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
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
		case inHeader || strings.HasPrefix(line, "diff --git "):
			style, inHeader = "1", true
		case line[0] == '+':
			style = "32"
		case line[0] == '-':
			style = "31"
		}
		if line = text.Block(strings.TrimSuffix(line, "\n")); colour && style != "" {
			line = "\x1b[" + style + "m" + line + "\x1b[m"
		}
		if _, err := fmt.Fprintln(out, line); err != nil {
			return err
		}
	}
}
