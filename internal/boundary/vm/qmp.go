package vm

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// qmp speaks QEMU's control protocol.
type qmp struct {
	mu      sync.Mutex
	conn    *net.UnixConn
	lines   *bufio.Scanner
	greeted bool
}

func newQMP(conn *net.UnixConn) *qmp { return &qmp{conn: conn, lines: bufio.NewScanner(conn)} }

// A command is one request to QEMU. If it comes with a file, QEMU knows that descriptor by the name "given".
type command struct {
	Execute   string          `json:"execute"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	file      *os.File
}

// give returns the command that passes a file's descriptor to QEMU.
func give(file *os.File) command {
	return command{"getfd", json.RawMessage(`{"fdname": "given"}`), file}
}

// run executes commands in turn, and gives the status that the last one reports.
func (q *qmp) run(commands ...command) (status string, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.greeted {
		q.greeted = true
		commands = append([]command{{Execute: "qmp_capabilities"}}, commands...)
	}
	for _, c := range commands {
		if status, err = q.execute(c); err != nil {
			return "", fmt.Errorf("QEMU's %s: %w", c.Execute, err)
		}
	}
	return status, nil
}

func (q *qmp) execute(c command) (string, error) {
	_ = q.conn.SetDeadline(time.Now().Add(time.Minute))
	line, _ := json.Marshal(c) // This cannot fail.
	var rights []byte
	if c.file != nil {
		rights = unix.UnixRights(int(c.file.Fd()))
	}
	if _, _, err := q.conn.WriteMsgUnix(line, rights, nil); err != nil {
		return "", err
	}
	for q.lines.Scan() {
		var reply struct { // The line may also be QEMU's greeting or an event.
			Return *struct{ Status string }
			Error  *struct{ Desc string }
		}
		switch err := json.Unmarshal(q.lines.Bytes(), &reply); {
		case err != nil:
			return "", err
		case reply.Error != nil:
			return "", fmt.Errorf("%.200q", reply.Error.Desc)
		case reply.Return != nil:
			return reply.Return.Status, nil
		}
	}
	return "", cmp.Or(q.lines.Err(), io.EOF)
}

// migrate writes the state of a stopped machine.
func (q *qmp) migrate(to *os.File) error {
	_, err := q.run(give(to),
		command{Execute: "migrate-set-parameters", Arguments: json.RawMessage(`{"max-bandwidth": 1099511627776}`)},
		command{Execute: "migrate", Arguments: json.RawMessage(`{"uri": "fd:given"}`)})
	for status := ""; err == nil && status != "completed"; {
		time.Sleep(2 * time.Millisecond)
		if status, err = q.run(command{Execute: "query-migrate"}); status == "failed" {
			err = io.ErrShortWrite
		}
	}
	return err
}

// resume waits until QEMU has read a saved state, and lets the machine run, since it was saved stopped.
func (q *qmp) resume() error {
	for {
		if status, err := q.run(command{Execute: "query-status"}); err != nil {
			return err
		} else if status != "inmigrate" {
			_, err := q.run(command{Execute: "cont"})
			return err
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// serveScreen hands each connection to QEMU's VNC server, so that QEMU needs no folder of the host for a socket.
func (q *qmp) serveScreen(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		if file, err := conn.File(); err == nil {
			_, _ = q.run(give(file), command{Execute: "add_client", Arguments: json.RawMessage(`{"protocol": "vnc", "fdname": "given"}`)}) // If this fails, the viewer finds its connection closed.
			file.Close()
		}
		conn.Close()
	}
}
