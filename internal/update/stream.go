package update

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/agent-room/room/internal/safefs"
)

// The stream is a tar archive with a file for each edit, and one more that says that it is whole.
const (
	actionRecord = "ROOM.action"
	wasRecord    = "ROOM.was"
	linkRecord   = "ROOM.link"
	end          = Action("end")
)

// Send writes edits for Receive.
func Send(w io.Writer, edits []Edit) error {
	archive := tar.NewWriter(w)
	for _, e := range edits {
		if err := send(archive, e); err != nil {
			return err
		}
	}
	return errors.Join(send(archive, Edit{Action: end, Path: "end"}), archive.Close())
}

func send(archive *tar.Writer, e Edit) error {
	header := &tar.Header{
		Format: tar.FormatPAX, Typeflag: tar.TypeReg, Name: e.Path, Mode: int64(e.Mode.Perm()), Size: e.Size, ModTime: e.Time, ChangeTime: e.Before,
		PAXRecords: map[string]string{actionRecord: string(e.Action), wasRecord: strings.Join(e.Was, " ")},
	}
	if e.Mode&fs.ModeSymlink != 0 {
		header.PAXRecords[linkRecord] = "yes"
	}
	if err := archive.WriteHeader(header); err != nil || e.Action != Write {
		return err
	}
	content, err := e.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.CopyN(archive, content, e.Size)
	return err
}

// Receive applies the edits that Send has written. A stream that is cut short changes nothing.
func Receive(dir *safefs.Dir, r io.Reader) error {
	archive := tar.NewReader(r)
	return apply(dir, func(yield func(Edit, error) bool) {
		for {
			header, err := archive.Next()
			if err != nil {
				yield(Edit{}, fmt.Errorf("the update was cut short: %w", err))
				return
			}
			e := editOf(header)
			e.Open = func() (io.ReadCloser, error) { return io.NopCloser(archive), nil }
			if e.Action == end || !yield(e, nil) {
				return
			}
		}
	})
}

func editOf(header *tar.Header) Edit {
	e := Edit{
		Action: Action(header.PAXRecords[actionRecord]), Path: header.Name, Was: strings.Fields(header.PAXRecords[wasRecord]),
		Mode: fs.FileMode(header.Mode).Perm(), Size: header.Size, Before: header.ChangeTime,
	}
	if header.PAXRecords[linkRecord] != "" {
		e.Mode = fs.ModeSymlink
	}
	if header.ModTime.After(time.Unix(0, 0)) {
		e.Time = header.ModTime
	}
	return e
}

// Name is the first argument with which this program, in a room, receives an update on its standard input.
const Name = "room:update"

// StatusChanged is the exit status for ErrChanged.
const StatusChanged = 3

// Main receives an update for the current folder.
func Main() int {
	dir, err := safefs.Open(".")
	if err == nil {
		err = Receive(dir, os.Stdin)
	}
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, err)
	if errors.Is(err, ErrChanged) {
		return StatusChanged
	}
	return 1
}
