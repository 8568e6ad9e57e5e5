//go:build windows || aswindows

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/doctor"
	"github.com/agent-room/room/internal/wire"
)

// What the command line has on Windows itself, which runs no rooms.

const mainRoom, homeVar = "main", "USERPROFILE"

func (a *app) addCommands(root *cobra.Command) {
	root.AddCommand(a.doctor(), a.advise(), a.audit(), a.version())
}

// fit sends every other command to WSL, whatever its flags are.
func (*app) fit(root *cobra.Command, _ []string) {
	root.Long += "\n\nOn Windows, " + doctor.UseWSL + "."
	root.Flags().SetInterspersed(false)
	root.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		} else if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return fmt.Errorf("there is no command %.80q; did you mean room %s?", args[0], near[0])
		}
		return fmt.Errorf("on Windows itself there is no command %.80q, only advise, audit and doctor; %s", args[0], doctor.UseWSL)
	}
}

func explainFailure(error) int { return wire.StatusFailed }

func (*app) withSpaceAdvice(_ context.Context, failure error) error { return failure }

func (*app) narrowPath() {} // no room writes here unasked

// projectAround gives the top of the project that holds a folder, or "". A repository of dotfiles is none.
func projectAround(dir, home string) string {
	for ; dir != home && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return ""
}

func (*app) showProfile() error {
	return errors.New("AppArmor is only on Linux; drop --apparmor-profile")
}

// No command here runs git.
func needingAnswers(ctx context.Context) context.Context { return ctx }
