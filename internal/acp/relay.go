// Package acp stands between an editor and an agent in a room that speak the Agent Client Protocol.
//
// An editor carries out some of that protocol's methods itself, on the host: it reads and writes files, and runs commands.
// Only the methods that are known to be harmless pass, and each message is written anew, so that the other side cannot
// read it differently. What the user attaches to a prompt does come in, and what the agent says is shown.
package acp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/agent-room/room/internal/text"
)

const (
	maxMessage = 64 << 20
	maxLogLine = 64 << 10 // a longer one is shown in parts
)

// An Editor is the standard streams that an editor has given this process.
type Editor struct {
	Input          io.Reader
	Output, Errors io.Writer
}

// An Agent is the other ends of an agent's standard streams.
type Agent struct {
	Input          io.WriteCloser
	Output, Errors io.Reader
}

type relay struct {
	editor Editor
	agent  Agent

	toEditor sync.Mutex // for both of its streams, which may be one file
	toAgent  sync.Mutex
}

// Relay passes messages both ways until the agent's output has ended. The error is that of writing to the editor.
func Relay(editor Editor, agent Agent) error {
	r := &relay{editor: editor, agent: agent}
	go func() {
		defer agent.Input.Close()
		_ = r.eachMessage(editor.Input, "editor", r.fromEditor) // an agent that has stopped reading is about to end
	}()
	logged := make(chan struct{})
	go func() {
		defer close(logged)
		for lines := bufio.NewReaderSize(agent.Errors, maxLogLine); ; {
			line, _, err := lines.ReadLine()
			if err != nil {
				return
			}
			r.log("agent", string(line))
		}
	}()
	if err := r.eachMessage(agent.Output, "agent", r.fromAgent); err != nil {
		return err
	}
	<-logged
	return nil
}

var errTooLong = fmt.Errorf("it is over %d MiB", maxMessage>>20)

// eachMessage calls handle with each line that is not blank, until that fails or the input ends.
func (r *relay) eachMessage(input io.Reader, side string, handle func(line []byte) error) error {
	for lines := bufio.NewReader(input); ; {
		line, err := readLine(lines)
		switch {
		case errors.Is(err, errTooLong):
			r.log("room", fmt.Sprintf("dropped a message of the %s's: %v; send less at once", side, err))
		case err != nil:
			return nil //nolint:nilerr // however it ends, there is nothing more to pass on
		case len(bytes.TrimSpace(line)) > 0:
			if err := handle(line); err != nil {
				return err
			}
		}
	}
}

// readLine reads to the end of a line, also of one that is too long to keep.
func readLine(input *bufio.Reader) (line []byte, err error) {
	length := 0
	for more := true; more; {
		var part []byte
		if part, more, err = input.ReadLine(); err != nil && length == 0 {
			return nil, err
		}
		if length += len(part); length <= maxMessage {
			line = append(line, part...)
		}
	}
	if length > maxMessage {
		return nil, errTooLong
	}
	return line, nil
}

func (r *relay) fromEditor(line []byte) error {
	m, ok := parse(line)
	switch {
	case !ok:
		r.log("room", "dropped a line of the editor's that is not one JSON-RPC message; if it does not speak the Agent Client Protocol, drop --acp")
		return nil
	case m.isResponse():
	case !agentsMethod(m.method):
		return r.refuse(m, r.sendToEditor)
	default:
		if servers := m.withoutEditorsPowers(); len(servers) > 0 {
			r.log("room", "the editor's MCP servers stay outside, since their settings can hold secrets: "+text.List(servers)+"; set up those that you need in the room")
		}
	}
	return r.sendToAgent(m)
}

func (r *relay) fromAgent(line []byte) error {
	m, ok := parse(line)
	switch {
	case !ok:
		r.log("agent", string(line[:min(len(line), maxLogLine)]))
		return nil
	case m.isResponse():
		m.withoutLoginCommands()
	case !editorsMethod(m.method):
		r.log("room", fmt.Sprintf("refused %.80q, which the editor would carry out outside the room", m.method))
		_ = r.refuse(m, r.sendToAgent) // it may have closed its input, and still have more to say
		return nil
	}
	return r.sendToEditor(m)
}

// refuse answers a request as its receiver would if that lacked the method. A notification gets no answer.
func (r *relay) refuse(m message, reply func(message) error) error {
	if m.id == nil {
		return nil
	}
	return reply(m.notFound())
}

func (r *relay) sendToAgent(m message) error {
	r.toAgent.Lock()
	defer r.toAgent.Unlock()
	_, err := r.agent.Input.Write(m.line())
	return err
}

func (r *relay) sendToEditor(m message) error {
	line := text.JSON(string(m.line()))
	r.toEditor.Lock()
	defer r.toEditor.Unlock()
	_, err := io.WriteString(r.editor.Output, line)
	return err
}

// log names the speaker, so that no line is a message even where the editor reads both streams as one.
func (r *relay) log(speaker, line string) {
	r.toEditor.Lock()
	defer r.toEditor.Unlock()
	fmt.Fprintf(r.editor.Errors, "%s: %s\n", speaker, text.Block(line))
}
