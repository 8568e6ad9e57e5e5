package guest

import (
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"github.com/agent-room/room/internal/wire"
)

func openWire() (net.Conn, error) {
	if slices.Contains(os.Args, wire.OverStdio) {
		return pipes{}, nil
	}
	file := os.NewFile(wire.FD, "wire")
	defer file.Close()
	return net.FileConn(file)
}

// pipes are standard input and output as a connection. The wire needs no deadline of it.
type pipes struct{}

func (pipes) Read(p []byte) (int, error)       { return os.Stdin.Read(p) }
func (pipes) Write(p []byte) (int, error)      { return os.Stdout.Write(p) }
func (pipes) Close() error                     { return errors.Join(os.Stdin.Close(), os.Stdout.Close()) }
func (pipes) LocalAddr() net.Addr              { return &net.UnixAddr{} }
func (pipes) RemoteAddr() net.Addr             { return &net.UnixAddr{} }
func (pipes) SetDeadline(time.Time) error      { return nil }
func (pipes) SetReadDeadline(time.Time) error  { return nil }
func (pipes) SetWriteDeadline(time.Time) error { return nil }
