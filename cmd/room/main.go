//go:build !windows && !aswindows

// Command room gives a coding agent a room, not the whole house.
//
// The same program is also every helper process that a room needs. Package stage lists those.
package main

import (
	"os"

	"github.com/agent-room/room/internal/cli"
	"github.com/agent-room/room/internal/stage"
)

func main() {
	if entry, isStage := stage.Find(os.Args); isStage {
		os.Exit(entry())
	}
	os.Exit(cli.Main(os.Args[1:]))
}
