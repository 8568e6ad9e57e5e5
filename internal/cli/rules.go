package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

func (a *app) allow() *cobra.Command {
	return a.addRules(true, &cobra.Command{
		Use:   "allow [flags] RULE...",
		Short: "Let the room reach something, now and in later runs",
		Long:  "Add rules that stay with the room. room run --help describes a RULE.",
		Example: `  room allow example.com
  room allow 'GET,HEAD api.example.com/v1/**'`,
	})
}

func (a *app) deny() *cobra.Command {
	return a.addRules(false, &cobra.Command{
		Use:   "deny [flags] RULE...",
		Short: "Refuse something, now and in later runs",
		Long:  "Add deny rules that stay with the room. Open tunnels and responses that they cover are cut off.",
		Example: `  room deny example.com
  room deny 'DELETE api.example.com'`,
	})
}

func (a *app) addRules(allow bool, cmd *cobra.Command) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, texts []string) error {
		if len(texts) == 0 {
			return fmt.Errorf("name a rule, as in room %s example.com", cmd.Name())
		}
		r, err := a.room()
		if err != nil {
			return err
		}
		rules, err := r.AddRules(cmd.Context(), allow, texts)
		if err != nil {
			return err
		}
		a.say("%s %s and %s", r.Name, listed("allows", rules.Allow, "allows nothing"), listed("denies", rules.Deny, "denies nothing by name"))
		return report(a, os.Stdout, rulesReport{r.Name, rules.Allow, rules.Deny})
	}
	return cmd
}

type rulesReport struct {
	Room  string   `json:"room"`
	Allow []string `json:"allow"`
	Deny  []string `json:"deny"`
}
