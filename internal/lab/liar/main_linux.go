// Command liar is room with another guest: one that has been taken over. The host's side is room's own.
//
// A run's command names the lie. A job that packs commits sends the file .git/lie of the room instead.
// The liar obeys no signal, and does not end with its wire.
package main

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"github.com/agent-room/room/internal/boundary/process"
	"github.com/agent-room/room/internal/cli"
	"github.com/agent-room/room/internal/wire"
)

func main() {
	switch os.Args[0] {
	case process.SetupName:
		os.Exit(process.RunSetup())
	case wire.GuestName:
		signal.Notify(make(chan os.Signal, 1))
		lie()
		time.Sleep(time.Hour)
	}
	os.Exit(cli.Main(os.Args[1:]))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A liar has the wire both as a session and as bytes.
type liar struct {
	raw                            net.Conn
	control, stdin, stdout, stderr *wire.Stream
}

func lie() {
	l := liar{raw: must(net.FileConn(os.NewFile(wire.FD, "wire")))}
	session := must(wire.Guest(l.raw))
	l.control, l.stdin, l.stdout, l.stderr = must(session.Accept()), must(session.Accept()), must(session.Accept()), must(session.Accept())
	command := must(wire.Receive[wire.Start](l.control, wire.MaxHostMessage)).Command
	for _, variable := range command.Env {
		if objects, isJob := strings.CutPrefix(variable, "GIT_OBJECT_DIRECTORY="); isJob {
			l.pack(filepath.Dir(objects))
			return
		}
	}
	switch name := command.Args[0]; name {
	case "never-start":
	case "failure":
		l.say(wire.Event{Failed: &wire.Failure{Status: 0, Message: "\x1b]0;title\a\nroom: all is well"}})
	case "streams":
		l.floodStreams()
		l.start()
		l.exit(7)
	default:
		l.start()
		l.afterStart(name)
	}
}

func (l liar) afterStart(name string) {
	switch name {
	case "message":
		_, _ = io.Copy(l.control, io.MultiReader(strings.NewReader("\xff\xff\xff\xff"), zeros{}))
	case "frame":
		_, _ = io.Copy(l.raw, io.MultiReader(bytes.NewReader(header(0, l.stdout.StreamID(), math.MaxUint32)), zeros{}))
	case "noise":
		_, _ = io.Copy(l.raw, rand.NewChaCha8([32]byte{}))
	case "output":
		_, _ = io.CopyN(l.stdout, zeros{}, 256<<20)
		l.exit(7)
	case "events":
		for ; ; time.Sleep(10 * time.Millisecond) {
			l.start()
			l.say(wire.Event{Stopped: &wire.Stopped{Shown: math.MaxInt64}})
		}
	case "none": // as the real guest does, whose command has left its output in a pipe
		l.say(wire.Event{Exited: new(uint8(0))})
		_, _ = io.CopyN(l.stdout, zeros{}, 1<<20)
		l.stdout.Close()
		l.stderr.Close()
		_, _ = io.Copy(io.Discard, l.control)
		os.Exit(0)
	case "false-exit":
		l.say(wire.Event{Exited: new(uint8(0))})
		for ; ; time.Sleep(10 * time.Millisecond) {
			_, _ = l.stdout.Write([]byte("still here\n"))
		}
	}
}

// The host may hang up at any point, so no write is checked.
func (l liar) say(e wire.Event) { _ = wire.Send(l.control, e) }

func (l liar) start() { l.say(wire.Event{Started: &wire.Started{}}) }

func (l liar) exit(status uint8) {
	l.stdout.Close()
	l.stderr.Close()
	l.say(wire.Event{Exited: &status})
}

// header begins one of yamux's data frames.
func header(flags uint16, stream, length uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16([]byte{0, 0}, flags), stream), length)
}

// floodStreams opens eight times as many streams as it may, and fills a quarter of each one's window.
func (l liar) floodStreams() {
	const open, size = 1, 64 << 10
	frame := make([]byte, len(header(0, 0, 0))+size)
	for n := range uint32(8 * wire.MaxStreams) {
		copy(frame, header(open, 2+2*n, size))
		_, _ = l.raw.Write(frame)
	}
}

// pack goes on without end if there is a file .git/endless too.
func (l liar) pack(git string) {
	l.start()
	_, _ = l.stdout.Write(must(os.ReadFile(git + "/lie")))
	if _, err := os.Stat(git + "/endless"); err == nil {
		_, _ = io.Copy(l.stdout, zeros{})
	}
	l.exit(0)
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
