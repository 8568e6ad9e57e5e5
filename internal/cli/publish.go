package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/settings"
)

func publishCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "publish [flags] [[HOSTPORT:]PORT...]",
		Short: "Let the host's loopback reach a port of a running room",
		Long:  "Publish ports until the room ends, as room run --publish does, and list all that it has. HOSTPORT 0 picks a free one.",
		Example: `  room publish 3000
  room publish 0:5173`,
		RunE: func(cmd *cobra.Command, mappings []string) error {
			r, err := a.room()
			if err != nil {
				return err
			}
			ports, err := room.Publish(cmd.Context(), r, mappings)
			if err != nil {
				return err
			}
			table := console.Table{Headings: []string{"PORT", "AT"}, IfEmpty: r.Name + " publishes no port"}
			for _, port := range ports {
				table.Add(strconv.Itoa(int(port.Room)), "localhost:"+strconv.Itoa(int(port.Host)))
			}
			return a.List(table, publishReport{r.Name, orEmpty(ports)})
		},
	}
}

type publishReport struct {
	Room      string          `json:"room"`
	Published []settings.Port `json:"published"`
}
