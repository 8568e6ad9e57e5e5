// Package cli is room's command line: flags and output, one file a command. Messages go to standard
// error, so that standard output is a report, or the command's own.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/agent-room/room/internal/text"
)

const statusFinding = 1

// An exit ends the program with a status and no further message.
type exit uint8

func (e exit) Error() string { return fmt.Sprint("exit status ", uint8(e)) }

// app holds the flags that every command takes.
type app struct {
	name, dir   string
	quiet, json bool
}

// Main runs the command line and returns the exit status.
func Main(args []string) int {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() { // the first signal lets a command tidy up, and a second ends it at once
		cancel(exit(128 + (<-signals).(syscall.Signal)))
		signal.Stop(signals)
	}()

	a := new(app)
	root := a.command()
	a.fit(root, args)
	root.SetArgs(args)
	operations := needingAnswers(ctx)
	err := root.ExecuteContext(operations)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exit](errors.Join(err, context.Cause(ctx))); ok {
		return int(status)
	}
	err = a.withSpaceAdvice(ctx, withNextStep(err, context.Cause(operations)))
	warn("%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	return explainFailure(err)
}

// withNextStep completes the failures that can come at any point of any command.
func withNextStep(err, cutOff error) error {
	switch {
	case cutOff != nil && (!errors.Is(err, cutOff) || !strings.HasSuffix(err.Error(), " again")):
		return fmt.Errorf("%w; run this again", cutOff) // whatever else failed followed from it
	case errors.Is(err, syscall.ENOSPC) && !strings.Contains(err.Error(), "free some"):
		return fmt.Errorf("%w; free some space, and run this again", err)
	}
	return err
}

func (a *app) command() *cobra.Command {
	var version bool
	root := &cobra.Command{
		Use:   "room",
		Short: "Give a coding agent a room, not the whole house",
		Long: `room runs a command on a private copy of your project, with no view of your other
files, no network but what you allow, and a placeholder in place of each key.`,
		Example: `  room run claude -p "fix the bug"   # the agent works unattended
  room diff                          # see what it changed
  room apply                         # take it`,
		SilenceErrors: true, SilenceUsage: true,
		CompletionOptions:          cobra.CompletionOptions{DisableDefaultCmd: true},
		SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("there is no command %q; did you mean room %s?", args[0], near[0])
			}
			return fmt.Errorf("there is no command %q; see room --help, or start it in a room with room run %s", args[0], text.Shell(args[0]))
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if version {
				return a.showVersion()
			}
			return cmd.Help()
		},
	}
	root.Flags().BoolVar(&version, "version", false, "show which build of room this is")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	flags := root.PersistentFlags()
	flags.StringVarP(&a.name, "name", "n", mainRoom, "use the room `NAME`")
	flags.StringVarP(&a.dir, "directory", "C", "", "act as if started in `DIR`")
	flags.BoolVarP(&a.quiet, "quiet", "q", false, "print only errors and what was asked for")
	flags.BoolVar(&a.json, "json", false, "report as JSON")
	a.addCommands(root)
	return root
}

// arguments refuses a command line with too few or too many.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > most {
			return fmt.Errorf("%s does not take %.80q; write %s", cmd.CommandPath(), args[most], cmd.UseLine())
		} else if len(args) < least {
			return fmt.Errorf("%s needs an argument; write %s", cmd.CommandPath(), cmd.UseLine())
		}
		return nil
	}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// canAsk reports whether the user has seen what was printed, and can answer.
func (a *app) canAsk() bool {
	return !a.json && isTerminal(os.Stdin) && isTerminal(os.Stdout) && isTerminal(os.Stderr)
}

// warn prints one line. Whatever the arguments hold stays text.
func warn(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "room:", text.Line(fmt.Sprintf(format, args...)))
}

// say is warn for what -q and --json leave out.
func (a *app) say(format string, args ...any) {
	if !a.quiet && !a.json {
		warn(format, args...)
	}
}

// report prints a value as one line of JSON, if --json asks for it.
func report[T any](a *app, w io.Writer, value T) error {
	if !a.json {
		return nil
	}
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(w, text.JSON(line.String()))
	return err
}
