package room

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/agent-room/room/internal/gate"
)

// The log is two files, each up to maxLog. When the newer is full it replaces the older.
const (
	logFile    = "log.jsonl"
	oldLogFile = "log.1.jsonl"
	maxLog     = 8 << 20
)

// A logWriter appends the gate's decisions. It opens nothing until there is one.
type logWriter struct {
	dir string

	mu     sync.Mutex
	file   *os.File
	size   int64
	closed bool
	err    error // the first
}

func (w *logWriter) add(e gate.Entry) {
	line, err := json.Marshal(e)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil && !w.closed {
		err = w.write(append(line, '\n'))
	}
	w.err = cmp.Or(w.err, err)
}

func (w *logWriter) write(line []byte) error {
	if w.file == nil {
		if err := w.open(); err != nil {
			return err
		}
	}
	if w.size+int64(len(line)) > maxLog {
		w.drop()
		if err := os.Rename(filepath.Join(w.dir, logFile), filepath.Join(w.dir, oldLogFile)); err != nil {
			return err
		}
		if err := w.open(); err != nil {
			return err
		}
	}
	n, err := w.file.Write(line)
	if w.size += int64(n); err != nil {
		w.drop()
	}
	return err
}

// open ends a line that a full disk has cut short.
func (w *logWriter) open() (err error) {
	if w.file, err = os.OpenFile(filepath.Join(w.dir, logFile), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
		return err
	}
	last := []byte{'\n'}
	if w.size, err = w.file.Seek(0, io.SeekEnd); w.size > 0 {
		_, err = w.file.ReadAt(last, w.size-1)
	}
	if err == nil && last[0] != '\n' {
		_, err = w.file.WriteString("\n")
		w.size++
	}
	if err != nil {
		w.drop()
	}
	return err
}

func (w *logWriter) drop() {
	w.file.Close()
	w.file = nil
}

// close gives the reason why the log is incomplete, if it is.
func (w *logWriter) close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.drop()
	return w.err
}

// Log calls show with each of the gate's decisions, the oldest first, and caughtUp whenever there are no more for now.
// With follow it goes on until the context ends or the room is removed.
func (r *Room) Log(ctx context.Context, follow bool, show func(gate.Entry) error, caughtUp func() error) error {
	if err := r.load(); err != nil {
		return r.explainAbsence(err)
	}
	// In this order, a rotation between the two shows as one file under both names.
	newer, older := &logReader{path: filepath.Join(r.dir, logFile)}, &logReader{path: filepath.Join(r.dir, oldLogFile)}
	defer newer.close()
	defer older.close()
	if err := cmp.Or(newer.open(), older.open()); err != nil {
		return err
	}
	if !os.SameFile(newer.info, older.info) {
		if err := older.read(show); err != nil {
			return err
		}
	}
	for {
		current, _ := os.Stat(newer.path)
		if err := cmp.Or(newer.read(show), caughtUp()); err != nil {
			return err
		}
		if current != nil && !os.SameFile(current, newer.info) {
			if err := newer.open(); err != nil {
				return err
			}
			continue
		}
		if !follow || errors.Is(r.load(), errNoRoom) {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

type logReader struct {
	path    string
	file    *os.File // nil if there is none yet
	info    fs.FileInfo
	lines   *bufio.Reader
	partial []byte
}

func (l *logReader) open() error {
	l.close()
	file, err := os.Open(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	l.file, l.lines = file, bufio.NewReader(file)
	l.info, err = file.Stat()
	return err
}

func (l *logReader) close() {
	l.file.Close()
	*l = logReader{path: l.path}
}

// read shows the whole lines that are new. One that was cut short is skipped.
func (l *logReader) read(show func(gate.Entry) error) error {
	for l.file != nil {
		part, err := l.lines.ReadBytes('\n')
		if l.partial = append(l.partial, part...); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		var e gate.Entry
		if json.Unmarshal(l.partial, &e) == nil {
			if err := show(e); err != nil {
				return err
			}
		}
		l.partial = l.partial[:0]
	}
	return nil
}
