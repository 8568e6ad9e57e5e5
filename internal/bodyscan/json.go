package bodyscan

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math/bits"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxDepth is of objects and lists within each other.
const maxDepth = 512

var (
	errSyntax = errors.New("it is not one JSON object")
	errDepth  = errors.New("it is nested too deeply")
)

// A reader takes the tokens of JSON as RFC 8259 has them. It exists because encoding/json needs several milliseconds
// for a megabyte. After an error it stands at the end, so that every loop stops.
type reader struct {
	data []byte
	at   int
	err  error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.at = len(r.data)
}

// peek gives the first byte of the next token, or 0 at the end.
func (r *reader) peek() byte {
	for ; r.at < len(r.data); r.at++ {
		if b := r.data[r.at]; b > ' ' || b != ' ' && b != '\n' && b != '\r' && b != '\t' {
			return b
		}
	}
	return 0
}

// take passes b if that is the next token.
func (r *reader) take(b byte) bool {
	if r.peek() != b {
		return false
	}
	r.at++
	return true
}

// more reports whether another item follows in an object or list that ends with end.
func (r *reader) more(end byte, first bool) bool {
	if r.take(end) {
		return false
	}
	if !first && !r.take(',') {
		r.fail(errSyntax)
	}
	return r.err == nil
}

// name reads that of an object's member, in its quotes, and the colon.
func (r *reader) name() []byte {
	if r.peek() != '"' {
		r.fail(errSyntax)
		return nil
	}
	name := r.quoted()
	if !r.take(':') {
		r.fail(errSyntax)
	}
	return name
}

// scalar reads a string with its quotes, a number, true, false or null.
func (r *reader) scalar() []byte {
	if r.peek() == '"' {
		return r.quoted()
	}
	start := r.at
	for r.at < len(r.data) && isWordByte(r.data[r.at]) {
		r.at++
	}
	word := r.data[start:r.at]
	if string(word) != "true" && string(word) != "false" && string(word) != "null" && !json.Valid(word) {
		r.fail(errSyntax)
	}
	return word
}

func isWordByte(b byte) bool {
	return 'a' <= b && b <= 'z' || '0' <= b && b <= '9' || b == '-' || b == '+' || b == '.' || b == 'E'
}

func (r *reader) quoted() []byte {
	data, start := r.data, r.at
	for i := nextSpecial(data, start+1); i < len(data); i = nextSpecial(data, i) {
		if data[i] == '"' {
			r.at = i + 1
			return data[start:r.at]
		}
		length := escapeLength(data[i:])
		if length == 0 {
			break
		}
		i += length
	}
	r.fail(errSyntax)
	return nil
}

// nextSpecial finds the first quote, backslash or control character from i on, eight bytes at a time.
func nextSpecial(data []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(data); i += 8 {
		word := binary.LittleEndian.Uint64(data[i:])
		// Each subtraction borrows, and so sets the high bit, in the first byte that is of its sort.
		special := ((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones) | (word - ones*' ')
		if special &= highs &^ word; special != 0 {
			return i + bits.TrailingZeros64(special)/8
		}
	}
	for i < len(data) && data[i] >= ' ' && data[i] != '"' && data[i] != '\\' {
		i++
	}
	return i
}

// escapeLength gives that of the escape with which data starts, or 0 if it starts with none.
func escapeLength(data []byte) int {
	if len(data) < 2 || data[0] != '\\' {
		return 0
	}
	switch data[1] {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return 2
	case 'u':
		if len(data) >= 6 && isHex(data[2]) && isHex(data[3]) && isHex(data[4]) && isHex(data[5]) {
			return 6
		}
	}
	return 0
}

func isHex(b byte) bool { return '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'f' }

// skip reads a value and only checks it.
func (r *reader) skip(depth int) {
	switch {
	case depth > maxDepth:
		r.fail(errDepth)
	case r.take('{'):
		for first := true; r.more('}', first); first = false {
			r.name()
			r.skip(depth + 1)
		}
	case r.take('['):
		for first := true; r.more(']', first); first = false {
			r.skip(depth + 1)
		}
	default:
		r.scalar()
	}
}

// unquote gives the text of a string that a reader has read, and any other scalar as it is.
func unquote(token []byte) []byte {
	switch {
	case len(token) < 2 || token[0] != '"':
		return token
	case bytes.IndexByte(token, '\\') < 0:
		return token[1 : len(token)-1]
	}
	var text string
	_ = json.Unmarshal(token, &text) // the reader has checked it
	return []byte(text)
}

// fold appends a name as the most forgiving parser reads it: fileUri, file_uri and FILE-URI are one, and NUL ends it.
func fold(to, name []byte) []byte {
	for i, b := range name {
		switch {
		case b == 0:
			return to
		case b >= utf8.RuneSelf: // some letters are another case of an ASCII one
			return append(to, strings.Map(foldRune, strings.SplitN(string(name[i:]), "\x00", 2)[0])...)
		case 'A' <= b && b <= 'Z':
			to = append(to, b|0x20)
		case b != '_' && b != '-':
			to = append(to, b)
		}
	}
	return to
}

func foldRune(r rune) rune {
	if r == '_' || r == '-' {
		return -1
	}
	return unicode.ToLower(unicode.ToUpper(r))
}
