// Package link is a byte stream that outlasts the connections that carry it. Each end keeps what it has sent until the
// other has read it, and a new connection goes on from there.
package link

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	window       = 4 << 20 // bytes that one end may have sent and the other not read
	largestFrame = 64 << 10
)

// Beat is the longest time for which an end sends nothing.
const Beat = time.Second

// A frame is a kind and a number.
const (
	helloFrame = 'h' // the first on a connection: this many bytes have arrived
	dataFrame  = 'd' // this many follow
	readFrame  = 'r' // this many have been read
)

// ErrBroken means that the other end has not kept to the protocol. The Link is then closed.
var ErrBroken = errors.New("the other end has sent something that no part of room would")

var errReplaced = errors.New("another connection has taken over")

// A Link is a net.Conn with no deadlines.
type Link struct {
	mu      sync.Mutex
	changed *sync.Cond
	out     []byte // what the other end has not read
	outAt   uint64 // the offset of out in the stream
	in      []byte // what has arrived, and has not been read
	inAt    uint64
	current io.Closer
	silent  int // the Beats since a frame arrived; unlike a clock, they stand still while this process is suspended
	closed  bool
}

// New makes a Link that has no connection yet.
func New() *Link {
	l := &Link{}
	l.changed = sync.NewCond(&l.mu)
	go func() {
		for open := true; open; {
			time.Sleep(Beat)
			l.change(func() {
				l.silent++
				open = !l.closed
			})
		}
	}()
	return l
}

// change calls f under the lock, and wakes all that wait for a change.
func (l *Link) change(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
	l.changed.Broadcast()
}

// Silence returns for how long nothing has arrived.
func (l *Link) Silence() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Duration(l.silent) * Beat
}

var errNoHello = errors.New("the connection has not begun as it should")

// A connection carries a Link until it fails or is replaced.
type connection struct {
	*Link
	io.ReadWriteCloser
	greeted bool
	sentTo  uint64
}

func (c *connection) Close() error { return c.ReadWriteCloser.Close() }

func (c *connection) inUse() bool { return !c.closed && c.current == c }

// Carry uses conn in place of any earlier connection until it fails, and then closes it. It calls greeted once the other end
// has answered.
func (l *Link) Carry(conn io.ReadWriteCloser, greeted func()) error {
	c := &connection{Link: l, ReadWriteCloser: conn}
	var earlier io.Closer
	var arrived uint64
	var closed bool
	l.change(func() {
		earlier = l.current
		l.current = c
		arrived = l.inAt + uint64(len(l.in))
		closed = l.closed
	})
	if earlier != nil {
		earlier.Close()
	}
	if closed {
		return errors.Join(net.ErrClosed, conn.Close())
	}
	go c.send(arrived)
	err := c.receive(greeted)
	l.change(func() {
		l.closed = l.closed || errors.Is(err, ErrBroken)
		if l.current == c {
			l.current = nil
		}
	})
	conn.Close()
	return err
}

func appendFrame(to []byte, kind byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(to, kind), number)
}

func (c *connection) send(arrived uint64) {
	defer c.Close()
	var told uint64
	var toldAt time.Time
	for frames := appendFrame(nil, helloFrame, arrived); len(frames) > 0; {
		if _, err := c.ReadWriteCloser.Write(frames); err != nil {
			return
		}
		c.mu.Lock()
		for frames = frames[:0]; c.inUse() && len(frames) == 0; {
			if c.inAt-told >= window/4 || time.Since(toldAt) >= Beat/2 {
				frames = appendFrame(frames, readFrame, c.inAt)
				told = c.inAt
				toldAt = time.Now()
			}
			if c.greeted && c.sentTo < c.outAt+uint64(len(c.out)) {
				data := c.out[c.sentTo-c.outAt:]
				data = data[:min(len(data), largestFrame)]
				frames = append(appendFrame(frames, dataFrame, uint64(len(data))), data...)
				c.sentTo += uint64(len(data))
			} else if len(frames) == 0 {
				c.changed.Wait()
			}
		}
		c.mu.Unlock()
	}
}

func (c *connection) receive(greeted func()) (err error) {
	r := bufio.NewReaderSize(c.ReadWriteCloser, largestFrame)
	buffer := make([]byte, largestFrame)
	for err == nil {
		if _, err := io.ReadFull(r, buffer[:9]); err != nil {
			return err
		}
		kind := buffer[0]
		number := binary.BigEndian.Uint64(buffer[1:])
		data := buffer[:0]
		if kind == dataFrame && number <= largestFrame {
			data = buffer[:number]
		}
		if _, err := io.ReadFull(r, data); err != nil {
			return err
		}
		c.change(func() { err = c.take(kind, number, data) })
		if err == nil && kind == helloFrame {
			greeted()
		}
	}
	return err
}

// take handles one frame, under the lock.
func (c *connection) take(kind byte, number uint64, data []byte) error {
	switch {
	case !c.inUse():
		return errReplaced
	case kind == helloFrame && !c.greeted && number >= c.outAt && number-c.outAt <= uint64(len(c.out)):
		c.greeted = true
		c.sentTo = number
	case !c.greeted: // The frame may be a late one, or something else that kubectl has printed.
		return errNoHello
	case kind == readFrame && number < c.outAt: // A later connection has acknowledged more.
	case kind == dataFrame && len(data) > 0 && len(c.in)+len(data) <= window:
		c.in = append(c.in, data...)
	case kind == readFrame && number <= c.sentTo:
		c.out = c.out[number-c.outAt:]
		c.outAt = number
	default:
		return ErrBroken
	}
	c.silent = 0
	return nil
}

func (l *Link) Read(p []byte) (n int, err error) {
	l.change(func() {
		for len(l.in) == 0 && !l.closed {
			l.changed.Wait()
		}
		n = copy(p, l.in)
		if len(l.in) == 0 {
			err = io.EOF
		}
		l.in = l.in[n:]
		l.inAt += uint64(n)
	})
	return n, err
}

func (l *Link) Write(p []byte) (n int, err error) {
	for piece := range slices.Chunk(p, largestFrame) {
		l.change(func() {
			for len(l.out)+len(piece) > window && !l.closed {
				l.changed.Wait()
			}
			err = net.ErrClosed
			if !l.closed {
				l.out = append(l.out, piece...)
				n += len(piece)
				err = nil
			}
		})
		if err != nil {
			break
		}
	}
	return n, err
}

// Close drops what has not been sent. The other end cannot tell it from a lost connection.
func (l *Link) Close() error {
	var current io.Closer
	l.change(func() {
		l.closed = true
		current = l.current
	})
	if current != nil {
		current.Close()
	}
	return nil
}

// LocalAddr implements net.Conn.
func (*Link) LocalAddr() net.Addr { return &net.UnixAddr{} }

// RemoteAddr implements net.Conn.
func (*Link) RemoteAddr() net.Addr { return &net.UnixAddr{} }

// SetDeadline implements net.Conn.
func (*Link) SetDeadline(time.Time) error { return nil }

// SetReadDeadline implements net.Conn.
func (*Link) SetReadDeadline(time.Time) error { return nil }

// SetWriteDeadline implements net.Conn.
func (*Link) SetWriteDeadline(time.Time) error { return nil }
