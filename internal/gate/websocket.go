package gate

import (
	"bufio"
	"context"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// The parts of a WebSocket frame's first two bytes, by RFC 6455.
const (
	frameFinal    = 0x80
	frameReserved = 0x70
	frameOpcode   = 0x0f
	frameMasked   = 0x80

	opContinue = 0
	opText     = 1
	opBinary   = 2
	opClose    = 8
	opPong     = 10

	maxControl = 125 // the length of a control frame
)

var errFraming = errors.New("it is not in plain WebSocket frames")

// A frame is the header of a WebSocket frame that a client sends.
type frame struct {
	opcode byte
	final  bool
	length int64
	mask   [4]byte
}

func (f frame) isControl() bool { return f.opcode >= opClose }

func readFrame(input io.Reader) (frame, error) {
	var head [2]byte
	if _, err := io.ReadFull(input, head[:]); err != nil {
		return frame{}, err
	}
	f := frame{opcode: head[0] & frameOpcode, final: head[0]&frameFinal != 0}
	length := uint64(head[1] &^ frameMasked)
	var extended [8]byte
	var err error
	switch length {
	case 126:
		_, err = io.ReadFull(input, extended[6:])
		length = binary.BigEndian.Uint64(extended[:])
	case 127:
		_, err = io.ReadFull(input, extended[:])
		length = binary.BigEndian.Uint64(extended[:])
	}
	switch {
	case err != nil:
		return f, err
	case head[0]&frameReserved != 0, head[1]&frameMasked == 0, f.opcode > opBinary && f.opcode < opClose, f.opcode > opPong:
		return f, unjudged(errFraming)
	case f.isControl() && (!f.final || length > maxControl):
		return f, unjudged(errFraming)
	case length > maxScanned:
		return f, unjudged(errTooLarge)
	}
	f.length = int64(length)
	_, err = io.ReadFull(input, f.mask[:])
	return f, err
}

// readPayload appends the frame's payload, unmasked.
func (f frame) readPayload(input io.Reader, to []byte) ([]byte, error) {
	start := len(to)
	to = slices.Grow(to, int(f.length))[:start+int(f.length)]
	_, err := io.ReadFull(input, to[start:])
	f.toggleMask(to[start:])
	return to, err
}

func (f frame) toggleMask(payload []byte) {
	masks := slices.Repeat(f.mask[:], min(len(payload)/4+1, 1024))
	for part := range slices.Chunk(payload, len(masks)) {
		subtle.XORBytes(part, part, masks)
	}
}

// write sends a whole message as one frame of f's kind. It masks the payload in place.
func (f frame) write(output io.Writer, payload []byte) error {
	head := []byte{frameFinal | f.opcode}
	switch n := len(payload); {
	case n < 126:
		head = append(head, frameMasked|byte(n))
	case n < 1<<16:
		head = binary.BigEndian.AppendUint16(append(head, frameMasked|126), uint16(n))
	default:
		head = binary.BigEndian.AppendUint64(append(head, frameMasked|127), uint64(n))
	}
	f.toggleMask(payload)
	if _, err := output.Write(append(head, f.mask[:]...)); err != nil {
		return err
	}
	_, err := output.Write(payload)
	return err
}

// A judgedSocket is the service's end of a WebSocket on which each of the room's messages is judged as a body is.
type judgedSocket struct {
	socket
	input *io.PipeWriter
	done  chan struct{}
}

func (g *Gate) judgeSocket(x *exchange, service socket) judgedSocket {
	frames, input := io.Pipe()
	s := judgedSocket{service, input, make(chan struct{})}
	context.AfterFunc(x.ctx, func() { input.Close() }) // the switch of protocols may yet fail
	go func() {
		defer close(s.done)
		buffered := bufio.NewReader(frames)
		var err error
		for err == nil {
			err = g.relayMessage(x, buffered, service)
		}
		frames.CloseWithError(err)
		if errors.As(err, new(refusal)) {
			g.refuseMessage(x, err)
		}
		if !errors.Is(err, io.EOF) {
			service.Close()
		}
	}()
	return s
}

func (s judgedSocket) Write(p []byte) (int, error) { return s.input.Write(p) }

// CloseWrite waits for the last message to go out.
func (s judgedSocket) CloseWrite() error {
	s.input.Close()
	<-s.done
	return s.socket.CloseWrite()
}

func (s judgedSocket) Close() error {
	s.input.Close()
	return s.socket.Close()
}

// relayMessage passes on the room's next message if the rules allow it, and any control frames up to its end.
func (g *Gate) relayMessage(x *exchange, input io.Reader, output io.Writer) error {
	first, err := nextDataFrame(input, output)
	if err != nil {
		return err
	} else if first.opcode == opContinue {
		return unjudged(errFraming)
	}
	size := first.length
	if !first.final {
		size = -1
	}
	memory, err := g.memory.reserve(x, size)
	if err != nil {
		return err
	}
	defer memory.release()
	message, err := first.readPayload(input, nil)
	for f := first; err == nil && !f.final; {
		switch f, err = nextDataFrame(input, output); {
		case err != nil:
		case f.opcode != opContinue:
			err = unjudged(errFraming)
		case int64(len(message))+f.length > maxScanned:
			err = unjudged(errTooLarge)
		default:
			message, err = f.readPayload(input, message)
		}
	}
	if err != nil {
		return err
	}
	if err := g.judgeOnward(x, message, ""); err != nil {
		return err
	}
	return first.write(output, message)
}

// nextDataFrame passes on the control frames that come before it.
func nextDataFrame(input io.Reader, output io.Writer) (frame, error) {
	for {
		f, err := readFrame(input)
		if err != nil || !f.isControl() {
			return f, err
		}
		payload, err := f.readPayload(input, nil)
		if err == nil {
			err = f.write(output, payload)
		}
		if err != nil {
			return f, err
		}
	}
}

// refuseMessage gives a refused message a line of its own in the log, since its socket was allowed.
func (g *Gate) refuseMessage(x *exchange, err error) {
	f := g.flows.begin(g.ctx, nil)
	f.entry.aim(x.Target)
	f.entry.Method, f.entry.Path = x.Method, x.r.URL.EscapedPath()
	f.fail(err)
	g.flows.end(f)
}
