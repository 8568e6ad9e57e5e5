//go:build windows || aswindows

// Command room gives a coding agent a room, not the whole house.
//
// On Windows it only advises, audits and examines: rooms run under WSL 2. Built with the tag aswindows, it is the same on
// Linux, apart from how paths are written. Only tests do that. The setting below has audit follow junctions as it does links.
//
//go:debug winsymlink=0
package main

import (
	"os"

	"github.com/agent-room/room/internal/cli/portable"
)

func main() { os.Exit(portable.Main(os.Args[1:])) }
