package text

import (
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const byteOrderMark = "\uFEFF"

// Read reads what a person saved, as UTF-8: without a byte order mark, and converted from UTF-16.
func Read(r io.Reader, limit int) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return "", err
	}
	if len(data) > limit {
		return "", fmt.Errorf("it is over %d KiB", limit>>10)
	}
	return EncodingOf(data).Decode(data), nil
}

// TrimBOM removes the byte order mark that some editors put before UTF-8.
func TrimBOM(s string) string { return strings.TrimPrefix(s, byteOrderMark) }

// An Encoding is a way in which text is saved. The zero value is UTF-8 with no byte order mark.
type Encoding struct {
	utf16  encoding.Encoding // nil for UTF-8, whose bytes are kept as they are even if they are not valid
	marked bool              // the text begins with a byte order mark
}

var (
	littleEndian = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	bigEndian    = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)

	// UTF16LE is the encoding in which Windows' own programs print.
	UTF16LE = Encoding{utf16: littleEndian}
)

// EncodingOf tells the encoding of data by its byte order mark. Without one, it knows UTF-16 by the zero byte in a
// first character that is ASCII.
func EncodingOf(data []byte) Encoding {
	if len(data) >= 2 && len(data)%2 == 0 {
		switch first, second := data[0], data[1]; {
		case first == 0xff && second == 0xfe:
			return Encoding{utf16: littleEndian, marked: true}
		case first == 0xfe && second == 0xff:
			return Encoding{utf16: bigEndian, marked: true}
		case first != 0 && second == 0:
			return Encoding{utf16: littleEndian}
		case first == 0 && second != 0:
			return Encoding{utf16: bigEndian}
		}
	}
	return Encoding{marked: strings.HasPrefix(string(data), byteOrderMark)}
}

// Decode gives data as UTF-8, with no byte order mark. Of UTF-16 it drops a last byte that is half a unit.
func (e Encoding) Decode(data []byte) string {
	if e.utf16 != nil {
		data, _ = e.utf16.NewDecoder().Bytes(data[:len(data)&^1]) // what is invalid is replaced, so this cannot fail
	}
	return TrimBOM(string(data))
}

// Encode gives the bytes that save s in the encoding.
func (e Encoding) Encode(s string) []byte {
	if e.marked {
		s = byteOrderMark + s
	}
	if e.utf16 == nil {
		return []byte(s)
	}
	data, _ := e.utf16.NewEncoder().Bytes([]byte(s)) // what is invalid is replaced, so this cannot fail
	return data
}
