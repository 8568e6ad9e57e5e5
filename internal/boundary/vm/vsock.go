package vm

import (
	"context"
	"fmt"
	"io"
	"net"
	"regexp"
	"time"

	"github.com/agent-room/room/internal/boundary/vm/inside"
)

// dialVsock connects to the init through a monitor's Unix socket. Until the init listens, the monitor closes each connection.
func dialVsock(ctx context.Context, path string) (*net.UnixConn, error) {
	for {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
		if err == nil {
			release := context.AfterFunc(ctx, func() { conn.Close() })
			if err = shakeHands(conn); release() && err == nil {
				return conn, nil
			}
			conn.Close()
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%w (its vsock: %v)", context.Cause(ctx), err) //nolint:errorlint // only the first is the cause
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// shakeHands asks the monitor for the init's port. It reads the answer a byte at a time, since the guest's own bytes follow
// it.
func shakeHands(conn io.ReadWriter) error {
	if _, err := fmt.Fprintf(conn, "CONNECT %d\n", inside.VsockPort); err != nil {
		return err
	}
	var line []byte
	for next := make([]byte, 1); next[0] != '\n' && len(line) < len("OK 4294967295\n"); line = append(line, next...) {
		if _, err := io.ReadFull(conn, next); err != nil {
			return err
		}
	}
	if ok, _ := regexp.Match(`^OK \d+\n$`, line); !ok {
		return fmt.Errorf("the monitor answered %q", line)
	}
	return nil
}
