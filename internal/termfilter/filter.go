// Package termfilter stands between a program's output and a real terminal. It passes text and the control sequences
// that act on the screen, and drops all others.
//
// No byte of a sequence is forwarded as it came. A sequence is parsed to its end, judged, and written anew in its 7-bit
// form, so the terminal never sees a part of one, and cannot read one differently.
package termfilter

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi/parser"
)

const (
	bell             = 0x07
	escape           = 0x1b
	stringTerminator = 0x9c

	maxHeader = 256     // of a sequence's parameters and intermediates
	maxData   = 4 << 20 // of its string, which may be a picture
)

// A Filter follows one stream. Its zero value is ready, and is for a terminal that reads UTF-8.
type Filter struct {
	Clipboard bool // the program may set the clipboard; nothing lets it read that
	EightBit  bool // the terminal takes each byte for a character; see IsEightBit

	partial  []byte // the start of a character whose other bytes have not come
	state    parser.State
	sequence sequence
}

// A sequence is the parts of an escape sequence, a control sequence or a control string.
type sequence struct {
	prefix        []byte // one of < = > ?
	parameters    []byte
	intermediates []byte
	final         byte
	data          []byte
	tooLong       bool
}

// IsEightBit reports whether a locale's character set has control characters among the bytes that UTF-8 uses for text.
func IsEightBit(locale string) bool {
	_, charset, _ := strings.Cut(strings.ToLower(locale), ".")
	return strings.HasPrefix(charset, "iso") || strings.HasPrefix(charset, "euc")
}

// Append adds to out what the terminal may get of the next piece of the stream. Where the pieces are cut makes no difference.
func (f *Filter) Append(out, piece []byte) []byte {
	if len(f.partial) > 0 {
		piece = append(f.partial, piece...)
		f.partial = nil
	}
	for len(piece) > 0 {
		r, size := rune(piece[0]), 1
		if r >= utf8.RuneSelf && !f.EightBit {
			if !utf8.FullRune(piece) {
				f.partial = append(f.partial, piece...)
				break
			}
			r, size = utf8.DecodeRune(piece)
		}
		if r < utf8.RuneSelf {
			out = f.advance(out, piece[0])
		} else {
			out = f.advanceBeyondASCII(out, r, piece[:size])
		}
		piece = piece[size:]
	}
	return out
}

// advanceBeyondASCII takes a character as text, or drops it if it is a C1 control. Those start no sequence here, since
// programs do not use them, and one in wrongly encoded text would swallow what follows it.
func (f *Filter) advanceBeyondASCII(out []byte, r rune, encoded []byte) []byte {
	if r == utf8.RuneError {
		encoded = []byte(string(utf8.RuneError))
	}
	switch {
	case r == stringTerminator && f.inString():
		return f.advance(out, stringTerminator)
	case unicode.IsControl(r):
		return out
	case f.inString():
		f.sequence.add(&f.sequence.data, maxData, encoded...)
		return out
	}
	f.state = parser.GroundState
	return append(out, encoded...)
}

func (f *Filter) inString() bool {
	switch f.state {
	case parser.OscStringState, parser.DcsStringState, parser.ApcStringState, parser.PmStringState, parser.SosStringState:
		return true
	}
	return false
}

func (f *Filter) advance(out []byte, b byte) []byte {
	from, s := f.state, &f.sequence
	var action parser.Action
	f.state, action = parser.Table.Transition(from, b)
	switch action {
	case parser.PrintAction:
		out = append(out, b)
	case parser.ExecuteAction:
		if strings.IndexByte(controls, b) >= 0 {
			out = append(out, b)
		}
	case parser.PrefixAction:
		s.add(&s.prefix, 1, b)
	case parser.ParamAction:
		s.add(&s.parameters, maxHeader, b)
	case parser.CollectAction:
		s.add(&s.intermediates, maxHeader, b)
	case parser.StartAction:
		s.final = b
	case parser.PutAction:
		if !unicode.IsControl(rune(b)) {
			s.add(&s.data, maxData, b)
		}
	case parser.DispatchAction:
		if !s.tooLong {
			out = f.dispatch(out, from, b)
		}
	}
	if b == escape {
		*s = sequence{prefix: s.prefix[:0], parameters: s.parameters[:0], intermediates: s.intermediates[:0]}
	}
	return out
}

func (s *sequence) add(part *[]byte, limit int, more ...byte) {
	if len(*part)+len(more) > limit {
		s.tooLong = true
		return
	}
	*part = append(*part, more...)
}

// dispatch appends the sequence that the byte last has ended, if it is allowed.
func (f *Filter) dispatch(out []byte, from parser.State, last byte) []byte {
	s := &f.sequence
	switch from {
	case parser.EscapeState, parser.EscapeIntermediateState:
		s.final = last
		if from == parser.EscapeState && last == 'k' { // how screen and tmux are given a title
			f.state, s.data = parser.OscStringState, []byte("2;")
		} else if allowsEscape(s) {
			return s.appendHeader(out, "\x1b")
		}
	case parser.CsiEntryState, parser.CsiParamState, parser.CsiIntermediateState:
		s.final = last
		if narrowControlSequence(s) {
			return s.appendHeader(out, "\x1b[")
		}
	case parser.OscStringState:
		if allowsCommand(s.data) || f.Clipboard && setsClipboard(s.data) {
			return s.appendData(append(out, "\x1b]"...), last == bell)
		} else if notifies(s.data) {
			return append(out, bell)
		}
	case parser.DcsStringState:
		if allowsDeviceControl(s) {
			return s.appendData(s.appendHeader(out, "\x1bP"), false)
		}
	case parser.ApcStringState:
		if allowsPicture(s.data) {
			return s.appendData(append(out, "\x1b_"...), false)
		}
	}
	return out
}

func (s *sequence) appendHeader(out []byte, introducer string) []byte {
	out = append(out, introducer...)
	out = append(out, s.prefix...)
	out = append(out, s.parameters...)
	out = append(out, s.intermediates...)
	return append(out, s.final)
}

// appendData keeps the kind of terminator, since a terminal ends its answer as the question was ended.
func (s *sequence) appendData(out []byte, withBell bool) []byte {
	out = append(out, s.data...)
	if withBell {
		return append(out, bell)
	}
	return append(out, "\x1b\\"...)
}
