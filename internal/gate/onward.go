package gate

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/agent-room/room/internal/bodyscan"
	"github.com/agent-room/room/internal/policy"
)

// A request that can have its service connect elsewhere is read whole, so that nothing of it leaves before it is judged.
const (
	maxScanned  = 64 << 20       // of one body or WebSocket message, also once it is unpacked
	scanningMax = 2 * maxScanned // of all that are held at once; more wait
	maxWindow   = 8 << 20        // of zstd, as RFC 9659 has it
)

var errTooLarge = fmt.Errorf("it is over %d MiB", maxScanned>>20)

func unjudged(why error) refusal {
	return refusal{Reason: "its body could have the service connect elsewhere, and cannot be judged: " + why.Error()}
}

// A reservation is a part of the memory for scanning.
type reservation struct {
	from *bodyMemory
	mu   sync.Mutex
	size int64
}

// reserve waits for memory in which to scan a body of this size. A negative size means that it is unknown.
func (m *bodyMemory) reserve(x *exchange, size int64) (*reservation, error) {
	if size > maxScanned {
		return nil, unjudged(errTooLarge)
	} else if size < 0 {
		size = maxScanned
	}
	if err := m.scanning.Acquire(x.ctx, size); err != nil {
		return nil, err
	}
	return &reservation{from: m, size: size}, nil
}

// shrink gives back all of the reservation but size bytes.
func (r *reservation) shrink(size int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if spare := r.size - int64(size); spare > 0 {
		r.size -= spare
		r.from.scanning.Release(spare)
	}
}

func (r *reservation) release() { r.shrink(0) }

// forwardScanned sends a request on if the rules allow all that its body has the service connect to.
func (g *Gate) forwardScanned(x *exchange) error {
	for name := range strings.FieldsFuncSeq(x.r.URL.RawQuery, func(r rune) bool { return r == '&' || r == ';' }) {
		name, _, _ = strings.Cut(name, "=")
		if name = foldParameter(name); strings.HasPrefix(name, "$") && name != "$alt" { // Google's own, such as $ct for Content-Type
			return unjudged(fmt.Errorf("the parameter %.40s could change how it is read", name))
		}
	}
	x.r.Header.Del("Sec-Websocket-Extensions") // An extension could compress the messages.
	if x.r.ContentLength == 0 {
		return g.forward(x)
	}
	memory, err := g.memory.reserve(x, x.r.ContentLength)
	if err != nil {
		return err
	}
	defer memory.release()
	body, err := readWhole(x.r.Body, x.r.ContentLength)
	if err != nil {
		return unjudged(err)
	}
	memory.shrink(cap(body))
	if err := g.judgeOnward(x, body, strings.ToLower(strings.Join(x.r.Header.Values("Content-Encoding"), ","))); err != nil {
		return err
	}
	x.r.Header.Set("Content-Type", "application/json") // so that the service reads it as the gate has
	x.r.Header.Del("Expect")
	x.r.Body = withReader(x.r.Body, heldBody(body, memory.release))
	return g.forward(x)
}

// readWhole reads a body of a size, or if that is negative, of up to maxScanned.
func readWhole(input io.Reader, size int64) ([]byte, error) {
	if size >= 0 {
		body := make([]byte, size)
		_, err := io.ReadFull(input, body)
		return body, err
	}
	body, err := io.ReadAll(io.LimitReader(input, maxScanned+1))
	if len(body) > maxScanned {
		return nil, errTooLarge
	}
	return body, err
}

// unpack reads all of a compressed body. A service could take what follows its end for more, so nothing may.
// Deflate is left out, since servers read that name as either of two formats.
func unpack(body []byte, encoding string) (plain []byte, err error) {
	input := bytes.NewReader(body)
	var output io.Reader
	switch encoding {
	case "gzip", "x-gzip":
		output, err = gzip.NewReader(input)
	case "zstd":
		decoder, _ := zstd.NewReader(input, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow)) // only an option can fail
		defer decoder.Close()
		output = decoder
	default:
		return nil, errors.New("its encoding is neither gzip nor zstd")
	}
	if err == nil {
		plain, err = readWhole(output, -1)
	}
	if err != nil && !errors.Is(err, errTooLarge) || err == nil && input.Len() > 0 {
		return nil, fmt.Errorf("it is not in %s, as it claims", encoding)
	}
	return plain, err
}

// judgeOnward decides on each place that a body or message has the service connect to.
func (g *Gate) judgeOnward(x *exchange, body []byte, encoding string) error {
	destinations, err := g.memory.scan(x, body, encoding)
	if err != nil {
		return unjudged(err)
	}
	for _, d := range destinations {
		if err := g.judgeDestination(x, d); err != nil {
			return err
		}
	}
	for _, d := range destinations {
		x.noteOnward(policy.OnwardHost(d))
	}
	return nil
}

// judgeDestination asks the user for each rule that is missing, if the run asks.
func (g *Gate) judgeDestination(x *exchange, d bodyscan.Destination) error {
	host := policy.OnwardHost(d)
	var once []policy.Rule
	decide := func(p policy.Policy) policy.Verdict { return with(p, once).Onward(d) }
	for {
		p, err := g.current()
		if err != nil {
			return err
		}
		v := decide(p)
		if v.Action != policy.Refuse {
			return nil
		}
		what := fmt.Sprintf("%.200s (%d bytes), by way of %s", d.Address, len(d.Address), x.Authority())
		if d.Kind == bodyscan.Pages {
			what = "any page, by way of " + x.Authority()
		}
		allowed, err := g.ask(x.ctx, string(host), what, v, decide)
		if refused, ok := errors.AsType[refusal](err); ok {
			refused.Onward = host
			return refused
		} else if err != nil {
			return err
		}
		once = append(once, allowed...)
	}
}

func (m *bodyMemory) scan(x *exchange, body []byte, encoding string) (_ []bodyscan.Destination, err error) {
	if encoding != "" && encoding != "identity" {
		m.unpacking.Lock()
		defer m.unpacking.Unlock()
		if body, err = unpack(body, encoding); err != nil {
			return nil, err
		}
	}
	if len(body) == 0 {
		return nil, nil
	}
	return x.scanner.Scan(body)
}
