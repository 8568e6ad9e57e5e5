// Command gauge is room, and tells what it holds to whoever connects to the socket $GAUGE. In a room, "gauge traffic" is a workload.
package main

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"

	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/gvisor"
	"github.com/agent-room/room/internal/boundary/process"
	"github.com/agent-room/room/internal/cli"
	"github.com/agent-room/room/internal/guest"
	"github.com/agent-room/room/internal/wire"
)

func main() {
	switch os.Args[0] {
	case process.SetupName:
		os.Exit(process.RunSetup())
	case gvisor.SetupName:
		os.Exit(gvisor.RunSetup())
	case engine.EntryName:
		os.Exit(engine.RunEntry(guest.Main))
	case wire.GuestName:
		os.Exit(guest.Main())
	case guest.SessionLeaderName:
		os.Exit(guest.RunSessionLeader())
	}
	if slices.Equal(os.Args[1:], []string{"traffic"}) {
		traffic()
		return
	}
	listener, err := net.Listen("unix", os.Getenv("GAUGE"))
	if err != nil {
		panic(err)
	}
	go tell(listener)
	os.Exit(cli.Main(os.Args[1:]))
}

// tell gives the numbers of descriptors, goroutines and live bytes.
func tell(listener net.Listener) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		descriptors, _ := os.ReadDir("/proc/self/fd") // before a finalizer closes one that was forgotten
		runtime.GC()
		runtime.GC() // which empties the pools
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		fmt.Fprintln(conn, len(descriptors), runtime.NumGoroutine(), memory.HeapAlloc)
		conn.Close()
	}
}
