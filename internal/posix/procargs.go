package posix

import (
	"bytes"
	"encoding/binary"
)

// splitProcArgs reads macOS's kern.procargs2: a count, the program's path, padding, that many arguments, and then the variables.
func splitProcArgs(data []byte) (arguments, variables []byte) {
	if len(data) < 4 {
		return nil, nil
	}
	_, rest, _ := bytes.Cut(data[4:], []byte{0})
	rest = bytes.TrimLeft(rest, "\x00")
	variables = rest
	for count := binary.NativeEndian.Uint32(data); count > 0 && len(variables) > 0; count-- {
		_, variables, _ = bytes.Cut(variables, []byte{0})
	}
	return rest[:len(rest)-len(variables)], variables
}
