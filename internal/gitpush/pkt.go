// Package gitpush reads what a git push over HTTP asks for, and speaks just enough of git's protocol to refuse
// one or to ask a server about history. It decides nothing and opens nothing. Its input is hostile, so
// all that it holds is bounded.
package gitpush

import (
	"errors"
	"fmt"
	"io"
	"strconv"
)

const (
	flush     = "0000"
	maxPacket = 65520
)

var errPacket = errors.New("it is not in git's packet format")

// readPacket reads one packet and nothing past it. It gives nil for a flush.
func readPacket(r io.Reader) ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, errPacket
	}
	size, err := strconv.ParseUint(string(header[:]), 16, 16)
	if err != nil || size > maxPacket || size > 0 && size <= 4 {
		return nil, errPacket
	} else if size == 0 {
		return nil, nil
	}
	data := make([]byte, size-4)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, errPacket
	}
	return data, nil
}

func appendPacket(b []byte, data string) []byte { return fmt.Appendf(b, "%04x%s", len(data)+4, data) }
