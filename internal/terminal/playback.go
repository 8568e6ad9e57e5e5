package terminal

import (
	"io"
	"os"

	"golang.org/x/term"

	"github.com/agent-room/room/internal/termfilter"
)

// Playback returns a writer for what a command once wrote to its terminal, in pieces that may be cut anywhere.
// A regular file gets it as from Lines. A terminal gets it through the filter and without the command's questions, and
// Close undoes what it left switched on. So does a pipe, since grep or tail passes on to a terminal whatever it gets.
func Playback(file *os.File) io.WriteCloser {
	if term.IsTerminal(int(file.Fd())) {
		return &screenPlayback{screen: file, filter: newFilter()}
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return Lines(file)
	}
	piped := Lines(file)
	return &screenPlayback{screen: piped, flush: piped.Close, filter: newFilter()}
}

type screenPlayback struct {
	screen io.Writer
	flush  func() error // nil if the screen holds nothing back
	filter termfilter.Filter
	modes  modes
	passed []byte
}

func (s *screenPlayback) Write(p []byte) (int, error) {
	s.passed = s.filter.Append(s.passed[:0], p) // which has only whole sequences
	shown := questions().ReplaceAll(s.passed, nil)
	s.modes.watch(shown)
	_, err := s.screen.Write(shown)
	return len(p), err
}

func (s *screenPlayback) Close() error {
	_, err := s.screen.Write([]byte(s.modes.undo()))
	if err == nil && s.flush != nil {
		return s.flush()
	}
	return err
}

// Lines returns a writer that takes out the carriage return which a terminal puts before each line feed.
func Lines(w io.Writer) io.WriteCloser { return &lines{w: w} }

type lines struct {
	w      io.Writer
	buffer []byte
	held   bool // the last piece ended in a carriage return
}

func (l *lines) Write(p []byte) (int, error) {
	out := l.buffer[:0]
	for _, b := range p {
		if l.held && b != '\n' {
			out = append(out, '\r')
		}
		if l.held = b == '\r'; !l.held {
			out = append(out, b)
		}
	}
	l.buffer = out
	_, err := l.w.Write(out)
	return len(p), err
}

func (l *lines) Close() (err error) {
	if l.held {
		_, err = l.w.Write([]byte{'\r'})
	}
	return err
}
