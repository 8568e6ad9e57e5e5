package vm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func record(page, flags uint64, rest ...string) string {
	return string(binary.BigEndian.AppendUint64(nil, page*pageSize|flags)) + strings.Join(rest, "")
}

// As QEMU 7.2 starts the stream of a machine with 8 pages of memory and 2 of firmware.
var streamStart = streamHeader + "\x07\x00\x00\x00\x07microvm" + "\x01\x00\x00\x00\x02\x03ram\x00\x00\x00\x00\x00\x00\x00\x04" +
	record(10, recordBlocks, "\x0bmicrovm.ram", record(8, 0), "\x07pc.bios", record(2, 0)) + nextSection

var nextSection = record(0, recordLast) + "\x7e\x00\x00\x00\x02" + "\x02\x00\x00\x00\x02"

func thinned(t *testing.T, stream string) string {
	t.Helper()
	var out bytes.Buffer
	if err := thin(&out, strings.NewReader(stream)); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestOnlyPagesThatAreBlankAlreadyAreLeftOut(t *testing.T) {
	blank := func(page uint64) string { return record(page, recordFilled|recordSame, "\x00") }
	first, content := record(0, recordFilled, "\x0bmicrovm.ram\x00"), strings.Repeat(blank(7), pageSize)[:pageSize]
	full := record(2, recordPage|recordSame, content)
	for name, c := range map[string]struct{ before, after string }{
		"between others":      {first + blank(1) + full + blank(3), first + full},
		"in a later section":  {first + nextSection + blank(1) + blank(2), first + nextSection},
		"written earlier":     {before: first + full + blank(2)},
		"filled with another": {before: first + record(1, recordFilled|recordSame, "\xcc")},
		"in another block":    {before: first + record(0, recordFilled, "\x07pc.bios\x00") + blank(1)},
		"after a new record":  {before: first + record(0, 0x200) + blank(1)},
		"among the devices":   {before: first + record(0, recordLast) + "\x04" + blank(1)},
		"in another section":  {before: first + record(0, recordLast) + "\x01\x00\x00\x00\x03\x05block" + record(0, 0) + blank(1)},
		"cut short":           {before: first + full[:100]},
	} {
		if c.after == "" {
			c.after = c.before
		}
		if got := thinned(t, streamStart+c.before); got != streamStart+c.after {
			t.Errorf("%s: got %d bytes and not %d", name, len(got), len(streamStart+c.after))
		}
	}
	if newer := "QEVM\x00\x00\x00\x04" + streamStart[len(streamHeader):] + first + blank(1); thinned(t, newer) != newer {
		t.Error("a stream of another version was changed")
	}
}

func TestAStreamThatFailsIsNotTakenForWhole(t *testing.T) {
	broken := errors.New("broken")
	if err := thin(io.Discard, io.MultiReader(strings.NewReader(streamStart), iotest.ErrReader(broken))); !errors.Is(err, broken) {
		t.Errorf("reading: %v", err)
	}
	reader, full := io.Pipe()
	reader.CloseWithError(broken)
	if err := thin(full, strings.NewReader(streamStart)); !errors.Is(err, broken) {
		t.Errorf("writing: %v", err)
	}
}

// Whatever a monitor sends, only records of blank pages go, and a second pass finds no more.
func FuzzThin(f *testing.F) {
	f.Add(record(0, recordFilled, "\x06pc.ram\x00") + record(1, recordFilled|recordSame, "\x00") + nextSection)
	f.Fuzz(func(t *testing.T, records string) {
		const length = 9
		once := thinned(t, streamStart+records)
		if gone := len(streamStart+records) - len(once); gone < 0 || gone%length != 0 || gone/length > strings.Count(records, "\x22\x00") {
			t.Errorf("%d bytes have gone", gone)
		}
		if thinned(t, once) != once {
			t.Error("a second pass has changed it")
		}
	})
}
