package cli

import "github.com/spf13/cobra"

// Tree is the command line as data, from which a release makes its manual and completions.
func Tree() *cobra.Command { return new(app).command() }
