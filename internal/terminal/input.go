package terminal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/posix"
)

// KeepInput sets standard input aside for a Detached, if it is a pipe or a file, and reports whether it has done so.
// An input that is empty is left alone, as is a silent one if onlyIfReady: the command then reads its terminal.
func (c *Console) KeepInput(onlyIfReady bool) (bool, error) {
	const patience = 1000 // milliseconds; a pipe that is silent for so long may yet bring something
	if info, err := c.files[0].Stat(); err != nil || info.Mode()&os.ModeCharDevice != 0 {
		return false, err
	}
	first := make([]byte, 0, 1)
	if ready, _ := posix.Readable(0, patience); ready {
		n, err := c.files[0].Read(first[:1])
		if errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, fmt.Errorf("cannot take standard input: %v; give a file or a pipe, or </dev/null", err) //nolint:errorlint // not a fault of the state folder
		}
		first = first[:n]
	} else if onlyIfReady {
		return false, nil
	}
	// The process is about to close its standard streams, so the input needs a descriptor of its own.
	fd, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return false, err
	}
	file := os.NewFile(uintptr(fd), "standard input")
	c.kept = keptInput{io.MultiReader(bytes.NewReader(first), file), file}
	return true, nil
}

type keptInput struct {
	io.Reader
	io.Closer
}
