// Package wire is the protocol between the host and the guest: streams multiplexed over the one
// connection that a boundary provides.
//
// The host opens a control stream, sends Start, and opens the command's standard streams. After that
// Orders go one way and Events the other, and the host may open streams that begin with Opening.
// The guest may open only streams that begin with Dial. The
// host trusts nothing that it receives, and all of it is bounded in size and count.
package wire

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/libp2p/go-yamux/v5"
)

// A guest is this program, started under the name GuestName with the wire as descriptor FD.
const (
	GuestName = "room:guest"
	FD        = 3
	// OverStdio is a stage's argument where an engine passes on no such descriptor. The wire is then standard input and output.
	OverStdio = "stdio"
)

// MaxStreams is how many streams the other side may have open at once. More are reset.
const MaxStreams = 1024

// A Session is one end of the wire.
type Session struct{ mux *yamux.Session }

// Host starts the host's end.
func Host(conn net.Conn) (*Session, error) {
	mux, err := yamux.Client(conn, config(), nil)
	return &Session{mux}, err
}

// Guest starts the guest's end.
func Guest(conn net.Conn) (*Session, error) {
	mux, err := yamux.Server(conn, config(), nil)
	return &Session{mux}, err
}

func config() *yamux.Config {
	c := yamux.DefaultConfig()
	// Ctrl-Z may suspend the host for days, so silence means nothing.
	const never = 10 * 365 * 24 * time.Hour
	c.EnableKeepAlive = false
	c.ConnectionWriteTimeout = never
	c.MeasureRTTInterval = never
	c.MaxIncomingStreams = MaxStreams
	c.AcceptBacklog = MaxStreams
	c.MaxStreamWindowSize = c.InitialStreamWindowSize
	c.LogOutput = io.Discard
	return c
}

// Open starts a stream.
func (s *Session) Open() (*Stream, error) {
	stream, err := s.mux.OpenStream(context.Background())
	return &Stream{Stream: stream}, err
}

// Accept waits for the other side's next stream.
func (s *Session) Accept() (*Stream, error) {
	stream, err := s.mux.AcceptStream()
	return &Stream{Stream: stream}, err
}

// Done is closed when the wire has ended.
func (s *Session) Done() <-chan struct{} { return s.mux.CloseChan() }

// Close ends the wire and every stream, dropping what has not been sent.
func (s *Session) Close() error { return s.mux.Close() }

// A Stream is a net.Conn that closes and times out as a TCP connection does.
type Stream struct {
	*yamux.Stream

	mu       sync.Mutex
	deadline time.Time
}

// Read waits under the deadline but takes the data without it: yamux drops the window credit of a
// read whose deadline passes midway, which stalls the stream, and net/http cancels reads that way.
func (s *Stream) Read(p []byte) (int, error) {
	if _, err := s.Stream.Read(nil); err != nil {
		return 0, standard(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.deadline.IsZero() {
		_ = s.Stream.SetReadDeadline(time.Time{})
		defer func() { _ = s.Stream.SetReadDeadline(s.deadline) }()
	}
	n, err := s.Stream.Read(p)
	if errors.Is(err, yamux.ErrTimeout) { // A stream that has ended keeps its deadline, and needs no credit.
		err = nil
	}
	return n, err
}

func (s *Stream) Write(p []byte) (int, error) {
	n, err := s.Stream.Write(p)
	return n, standard(err)
}

// SetReadDeadline implements net.Conn.
func (s *Stream) SetReadDeadline(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deadline = t
	return s.Stream.SetReadDeadline(t)
}

// SetDeadline implements net.Conn.
func (s *Stream) SetDeadline(t time.Time) error {
	return errors.Join(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

// Close lets the other side read all that was written, and makes its further writes fail.
func (s *Stream) Close() error {
	_ = s.CloseWrite() // This fails only if the stream has been reset.
	return s.Reset()
}

// standard turns yamux's timeout into the error that users of a net.Conn expect.
func standard(err error) error {
	if errors.Is(err, yamux.ErrTimeout) {
		return os.ErrDeadlineExceeded
	}
	return err
}

// A Conn is a connection whose two directions end separately.
type Conn interface {
	net.Conn
	CloseWrite() error
}

// Splice copies between two connections until both directions have ended, then closes them and gives the bytes
// that each sent. A side that breaks resets the other, so a cut-off download does not look complete.
func Splice(a, b Conn) (fromA, fromB int64) {
	pour := func(dst Conn, src *source) int64 {
		n, err := io.Copy(struct{ io.Writer }{dst}, src)
		switch {
		case err == nil:
			_ = dst.CloseWrite()
		case src.failed:
			Reset(dst)
		}
		return n // If dst has failed, it may have left an answer to read, and the other direction ends after that.
	}
	var wg sync.WaitGroup
	wg.Go(func() { fromA = pour(b, &source{Conn: a}) })
	fromB = pour(a, &source{Conn: b})
	wg.Wait()
	a.Close()
	b.Close()
	return fromA, fromB
}

// A source remembers whether its last read failed, which io.Copy does not tell from a failed write.
type source struct {
	Conn
	failed bool
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.failed = err != nil
	return n, err
}

// Reset closes a connection so that its other end sees an error.
func Reset(c Conn) {
	switch c := c.(type) {
	case interface{ Reset() error }:
		_ = c.Reset()
	case *net.TCPConn:
		_ = c.SetLinger(0)
	}
	c.Close()
}
