package vm

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"io"
	"strings"
)

// QEMU's stream has a record for each page of memory. Nearly all say that theirs is blank, and a restore spends more
// time on checking those than on loading the rest. A new machine's memory is blank already, so they can be left out.

// The stream is a header and then sections, each of which starts with one of these.
const (
	streamHeader = "QEVM\x00\x00\x00\x03"

	sectionStart  = 0x01
	sectionPart   = 0x02
	sectionEnd    = 0x03
	configuration = 0x07
	sectionFooter = 0x7e
)

// Memory's sections are records. Each starts with an offset whose low bits are these.
const (
	recordFilled = 0x02 // with the one byte that follows
	recordBlocks = 0x04 // the offset is the size of all blocks, which are then listed
	recordPage   = 0x08
	recordLast   = 0x10
	recordSame   = 0x20 // block as the record before; otherwise its name follows

	pageSize = 4096
)

// A thinner parses QEMU's stream while it copies it.
type thinner struct {
	from *bufio.Reader
	to   *bufio.Writer
	lost bool // The stream has ended, or is not as expected.

	inMain  bool   // The current block is the machine's main memory.
	written uint64 // No page of main memory from this offset on has had a record that was kept.
}

// thin copies QEMU's stream without its blank pages. From the first thing that it cannot parse, it copies everything.
func thin(to io.Writer, from io.Reader) error {
	const buffer = 1 << 20
	t := &thinner{from: bufio.NewReaderSize(from, buffer), to: bufio.NewWriterSize(to, buffer)}
	for t.lost = string(t.pass(len(streamHeader))) != streamHeader; !t.lost; {
		t.section()
	}
	_, err := t.from.WriteTo(t.to)
	return cmp.Or(err, t.to.Flush())
}

// pass copies n bytes and returns them. They are valid until the next read.
func (t *thinner) pass(n int) []byte {
	data, err := t.from.Peek(n)
	t.lost = t.lost || err != nil
	if t.lost {
		return nil
	}
	_, err = t.to.Write(data)
	_, _ = t.from.Discard(n) // The bytes are in the buffer, so this cannot fail.
	t.lost = err != nil
	return data
}

func (t *thinner) number(bytes int) (n uint64) {
	for _, b := range t.pass(bytes) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (t *thinner) name() string { return string(t.pass(int(t.number(1)))) }

func (t *thinner) section() {
	switch t.number(1) {
	case configuration:
		t.pass(int(t.number(4)))
	case sectionFooter:
		t.pass(4)
	case sectionStart:
		t.pass(4)
		t.lost = t.name() != "ram" || t.lost // Only memory's section is parsed, so every later part is memory's too.
		t.pass(8)
		t.records()
	case sectionPart, sectionEnd:
		t.pass(4)
		t.records()
	default:
		t.lost = true
	}
}

func (t *thinner) records() {
	const length = 9 // the length of a blank page's record
	for !t.lost {
		if next, _ := t.from.Peek(length); len(next) == length && t.inMain && next[length-1] == 0 {
			if head := binary.BigEndian.Uint64(next); head%pageSize == recordFilled|recordSame && head >= t.written {
				_, _ = t.from.Discard(length) // The bytes are in the buffer, so this cannot fail.
				continue
			}
		}
		head := t.number(8)
		offset := head &^ (pageSize - 1)
		flags := head % pageSize
		switch flags {
		case recordLast:
			return
		case recordBlocks:
			for offset > 0 && !t.lost {
				t.name()
				offset -= min(offset, t.number(8))
			}
		case recordFilled, recordFilled | recordSame:
			t.page(offset, flags, 1)
		case recordPage, recordPage | recordSame:
			t.page(offset, flags, pageSize)
		default:
			t.lost = true
		}
	}
}

func (t *thinner) page(offset, flags uint64, size int) {
	if flags&recordSame == 0 {
		t.inMain = strings.HasSuffix(t.name(), ".ram")
	}
	t.pass(size)
	if t.inMain {
		t.written = max(t.written, offset+pageSize)
	}
}
