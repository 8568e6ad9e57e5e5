package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/portable"
)

// Every command takes its room from -n. One that has no other arguments also takes it as an argument, and ends its Use
// in [NAME] or [NAME...].

// roomArgument is the Args of a command that acts on one room. It sets a.Name from the argument, if there is one.
func roomArgument(a *app) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := portable.Arguments(0, 1)(cmd, args); err != nil || len(args) == 0 {
			return err
		}
		if cmd.Flags().Changed("name") && a.Name != args[0] {
			return fmt.Errorf("%s acts on one room, and got %.80q and %.80q; name one", cmd.CommandPath(), a.Name, args[0])
		}
		return cmd.Flags().Set("name", args[0])
	}
}

// roomArguments lists the rooms of a command that acts on several, each once: the arguments, and then that of -n. With
// neither it lists the default room.
func roomArguments(a *app, cmd *cobra.Command, args []string) (names []string) {
	if len(args) == 0 || cmd.Flags().Changed("name") {
		args = append(slices.Clone(args), a.Name)
	}
	for _, name := range args {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// takesRooms reports whether a command's arguments are rooms, and whether there may be several.
func takesRooms(cmd *cobra.Command) (takes, several bool) {
	several = strings.HasSuffix(cmd.Use, "[NAME...]")
	return cmd.Parent() == cmd.Root() && (several || strings.HasSuffix(cmd.Use, "[NAME]")), several
}
