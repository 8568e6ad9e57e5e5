package termfilter

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// This file lists all that passes. A sequence belongs here if it acts only on the screen, or on how keys and the mouse are
// reported, and if no answer to it holds text that the program chose or that the screen showed.

// controls are the bell, those that move the cursor, and those that shift to line drawing and back.
const controls = "\a\b\t\n\v\f\r\x0e\x0f"

func allowsEscape(s *sequence) bool {
	var finals string
	switch string(s.intermediates) {
	case "":
		finals = "6789=>DEHMNOcno" // the cursor, the keypad, tabs, shifts and a reset
	case "(", ")", "*", "+":
		finals = "0AB" // line drawing, or letters
	case "#":
		finals = "34568" // double-sized lines
	}
	return strings.IndexByte(finals, s.final) >= 0
}

// privateModes are those that a program may set, reset, save and restore.
var privateModes = []string{
	"1", "66", "67", "1034", "1036", "1039", "2004", "7727", "9001", // keys and pasting
	"4", "5", "6", "7", "12", "25", "45", "69", "80", "1070", "2026", "2027", "8452", // drawing and the cursor
	"47", "1047", "1048", "1049", // the alternate screen
	"9", "1000", "1002", "1003", "1005", "1006", "1007", "1015", "1016", // the mouse
	"1004", "2031", "2048", // reports of the focus, the colour scheme and the size
}

// narrowControlSequence reports whether a control sequence passes, and takes the modes that do not out of a list of them.
func narrowControlSequence(s *sequence) bool {
	switch string(s.prefix) + string(s.intermediates) + string(rune(s.final)) {
	case "m", "#{", "#}", " q", `"q`: // colours and styles, also the cursor's
	case "A", "B", "C", "D", "E", "F", "G", "H", "I", "Z", "`", "a", "d", "e", "f", "g", "s", "u": // the cursor and tabs
	case "@", "J", "K", "L", "M", "P", "X", "b", "?J", "?K", "'}", "'~", "$r", "$t", "$v", "$x", "$z": // editing
	case "S", "T", " @", " A", "r", "!p": // scrolling, margins and a soft reset
	case ">m", ">n", "?m", ">u", "<u", "=u", "?u": // the keyboard protocols of xterm and kitty
	case "c", ">c", "=c", ">q", "$p", "?$p", "?S": // what the terminal is, and what it can do
	case "h", "l":
		return s.keepParameters("4", "20", "34") // inserting, new lines, and the cursor under screen
	case "?h", "?l", "?s", "?r":
		return s.keepParameters(privateModes...)
	case "n", "?n":
		return slices.Contains([]string{"5", "6", "996"}, string(s.parameters)) // status, position and colour scheme
	case "t":
		operation, _, _ := strings.Cut(string(s.parameters), ";")
		return slices.Contains([]string{"14", "16", "18", "22", "23"}, operation) // ask the size; save and restore the title
	default:
		return false
	}
	return true
}

// keepParameters reports whether any is left.
func (s *sequence) keepParameters(allowed ...string) bool {
	kept := slices.DeleteFunc(strings.Split(string(s.parameters), ";"), func(p string) bool { return !slices.Contains(allowed, p) })
	s.parameters = append(s.parameters[:0], strings.Join(kept, ";")...)
	return len(kept) > 0
}

// oneOf gives a test for whether all of a string matches one of the patterns, which are compiled at their first use.
func oneOf(patterns ...string) func([]byte) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:` + strings.Join(patterns, "|") + `)$`) })
	return func(data []byte) bool { return compiled().Match(data) }
}

// Operating system commands, by what follows ESC ].
var (
	allowsCommand = oneOf(
		`[012];.*`, // titles
		`(4|10|11|12|17|19|104|110|111|112|117|119)(;[\w#:/.? ]*)*`, // colours
		// Links. Other schemes start a program of the host's with the link as its argument.
		`8;[^;]*;((https?://|file:/|mailto:|(vscode|vscode-insiders|cursor|windsurf|zed)://file/).*)?`,
		`9;4(;\d*)*`,       // progress
		`22;[\w,=<>-]*`,    // the pointer's shape
		`66;[\w=:]*;.*`,    // text in another size
		`133;[A-D](;\d*)?`, // where prompts and output begin
	)
	setsClipboard = oneOf(`52;[cpqs0-7]*;[A-Za-z0-9+/]*={0,2}`)
	// A notification would put the program's text on the desktop. The bell is rung in its place.
	notifies = oneOf(`9;\D.*`, `777;notify;.*`)
)

var (
	isCapabilityList = oneOf(`[0-9A-Fa-f;]+`)
	isSettingName    = oneOf(`m`, `r`, ` q`)
	isPicture        = oneOf(`G(\w=-?\w+,?)*(;[A-Za-z0-9+/=]*)?`)
)

func allowsDeviceControl(s *sequence) bool {
	switch string(s.prefix) + string(s.intermediates) + string(rune(s.final)) {
	case "q": // a sixel picture
		return !bytes.ContainsFunc(s.data, func(r rune) bool { return r > '~' })
	case "+q":
		return isCapabilityList(s.data)
	case "$q":
		return isSettingName(s.data)
	}
	return false
}

// allowsPicture passes kitty's graphics where the picture is in the sequence. Its other media are files of the host.
func allowsPicture(data []byte) bool {
	keys, _, _ := bytes.Cut(data, []byte(";"))
	return isPicture(data) && bytes.Count(keys, []byte("t=")) == bytes.Count(keys, []byte("t=d"))
}
