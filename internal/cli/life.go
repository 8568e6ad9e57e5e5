package cli

import "github.com/spf13/cobra"

func (a *app) lifeCommands() []*cobra.Command { return nil }
