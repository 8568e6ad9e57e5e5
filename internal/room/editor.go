package room

import (
	"errors"
	"io"
	"os"

	"github.com/agent-room/room/internal/acp"
	"github.com/agent-room/room/internal/agent"
	"github.com/agent-room/room/internal/terminal"
)

// withACP sets ACP if the command speaks that protocol with these arguments, and refuses that in the background.
func (r *Room) withACP(o Options) (_ Options, err error) {
	if len(o.Command) > 0 && !o.ACP {
		if o.ACP, err = agent.SpeaksACP(o.Command, r.Home); err != nil {
			return o, err
		}
	}
	if o.ACP && o.Detach {
		return o, errors.New("an agent under an editor speaks on standard input and output, which a run in the background does not have; drop -d")
	}
	return o, nil
}

// openConsole joins this process's standard streams to the command.
func (o Options) openConsole(console *terminal.Console, clipboard bool) *terminal.Console {
	if !o.ACP {
		return console.WithClipboard(clipboard)
	}
	return console.Mediated(func(own [3]*os.File, input io.WriteCloser, output, errors io.Reader) error {
		return acp.Relay(acp.Editor{Input: own[0], Output: own[1], Errors: own[2]}, acp.Agent{Input: input, Output: output, Errors: errors})
	})
}
