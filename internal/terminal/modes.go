package terminal

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

// Private modes that make a shell unusable when a killed program leaves them on: cursor keys, mouse
// and focus reports, bracketed paste, held-back drawing and the alternate screen.
var stickyModes = []string{"1", "9", "1000", "1002", "1003", "1004", "1005", "1006", "1015", "2004", "2026", "2031", "47", "1047", "1049"}

// Modes that are on in a usable terminal: line wrap and the cursor.
var usualModes = []string{"7", "25"}

// modes follows a program's output to learn what it has switched on and not off.
type modes struct {
	sequence      []byte // the unfinished control sequence, from its ESC
	changed       map[string]bool
	keyboard      int // levels pushed in the kitty keyboard protocol
	keyboardFlags string
	xterm         bool
	styled        bool
}

func (m *modes) watch(output []byte) {
	const escape, longest = 0x1b, 64
	for len(output) > 0 {
		if len(m.sequence) == 0 {
			i := bytes.IndexByte(output, escape)
			if i < 0 {
				return
			}
			output = output[i:]
		}
		b := output[0]
		m.sequence, output = append(m.sequence, b), output[1:]
		switch n := len(m.sequence); {
		case b == escape:
			m.sequence = append(m.sequence[:0], escape)
		case n == 2 && b != '[' || n > longest:
			m.sequence = m.sequence[:0]
		case n > 2 && b >= '@':
			m.apply(string(m.sequence[2:n-1]), b)
			m.sequence = m.sequence[:0]
		}
	}
}

func (m *modes) apply(parameters string, final byte) {
	switch {
	case strings.HasPrefix(parameters, "?") && (final == 'h' || final == 'l'):
		if m.changed == nil {
			m.changed = map[string]bool{}
		}
		for mode := range strings.SplitSeq(parameters[1:], ";") {
			if usual := slices.Contains(usualModes, mode); usual || slices.Contains(stickyModes, mode) {
				m.changed[mode] = usual != (final == 'h')
			}
		}
	case final == 'u' && strings.HasPrefix(parameters, ">"):
		m.keyboard, m.keyboardFlags = m.keyboard+1, parameters[1:]
	case final == 'u' && strings.HasPrefix(parameters, "<"):
		levels, _ := strconv.Atoi(parameters[1:])
		m.keyboard = max(0, m.keyboard-max(1, levels))
	case final == 'm' && strings.HasPrefix(parameters, ">4"):
		m.xterm = parameters != ">4" && parameters != ">4;0"
	case final == 'm':
		m.styled = strings.Trim(parameters, "0") != ""
	}
}

// undo gives the sequences that put the terminal back.
func (m *modes) undo() string {
	var sequences []string
	if m.keyboard > 0 {
		sequences = append(sequences, "<"+strconv.Itoa(m.keyboard)+"u")
	}
	if m.xterm {
		sequences = append(sequences, ">4m")
	}
	for _, mode := range slices.Concat(stickyModes, usualModes) {
		if m.changed[mode] && slices.Contains(usualModes, mode) {
			sequences = append(sequences, "?"+mode+"h")
		} else if m.changed[mode] {
			sequences = append(sequences, "?"+mode+"l")
		}
	}
	if m.styled {
		sequences = append(sequences, "m")
	}
	return strings.Join(slices.Insert(sequences, 0, ""), "\x1b[")
}

// redo gives the sequences that bring a fresh terminal to these modes.
func (m *modes) redo() string {
	var sequences []string
	for _, mode := range slices.Concat(stickyModes, usualModes) {
		if m.changed[mode] && slices.Contains(usualModes, mode) {
			sequences = append(sequences, "?"+mode+"l")
		} else if m.changed[mode] {
			sequences = append(sequences, "?"+mode+"h")
		}
	}
	if m.keyboard > 0 {
		sequences = append(sequences, ">"+m.keyboardFlags+"u")
	}
	if m.xterm {
		sequences = append(sequences, ">4;2m")
	}
	return strings.Join(slices.Insert(sequences, 0, ""), "\x1b[")
}
