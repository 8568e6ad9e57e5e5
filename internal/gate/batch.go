package gate

import (
	"bufio"
	"net"
	"sync"

	"github.com/agent-room/room/internal/wire"
)

// TLS reads and writes one record of 16 KiB at a time, and each is a system call that wakes the other side. The two types
// here go below it, and make one call of several.

const batchSize = 128 << 10

// A readAhead takes all that has arrived, and waits for no more than its caller would.
type readAhead struct {
	net.Conn
	input *bufio.Reader
}

func newReadAhead(conn net.Conn) net.Conn {
	return readAhead{conn, bufio.NewReaderSize(conn, bufferSize)}
}

func (r readAhead) Read(p []byte) (int, error) { return r.input.Read(p) }

var batchPool = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, batchSize) }}

// A batcher writes through, except between hold and letGo.
type batcher struct {
	mu   sync.Mutex
	held *bufio.Writer
}

func (c *client) Write(p []byte) (int, error) {
	c.batch.mu.Lock()
	defer c.batch.mu.Unlock()
	if c.batch.held == nil {
		return c.Conn.Write(p)
	}
	return c.batch.held.Write(p)
}

// hold keeps what is written until there is a batch of it, or until flush or letGo.
func (c *client) hold() {
	c.batch.mu.Lock()
	defer c.batch.mu.Unlock()
	c.batch.held = batchPool.Get().(*bufio.Writer)
	c.batch.held.Reset(c.Conn)
}

func (c *client) flush() error {
	c.batch.mu.Lock()
	defer c.batch.mu.Unlock()
	return c.batch.held.Flush()
}

// letGo ends a hold. If bytes are lost, nothing may follow them.
func (c *client) letGo() {
	c.batch.mu.Lock()
	defer c.batch.mu.Unlock()
	if c.batch.held.Flush() != nil {
		wire.Reset(c.Conn)
	}
	c.batch.held.Reset(nil)
	batchPool.Put(c.batch.held)
	c.batch.held = nil
}
