package console

import (
	"unicode"

	"golang.org/x/text/width"

	"github.com/agent-room/room/internal/text"
)

// Width counts the columns that a line without control characters takes on a terminal.
func Width(line string) (columns int) {
	for _, r := range line {
		columns += runeWidth(r)
	}
	return columns
}

func runeWidth(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}

// Clip escapes a text's control characters, and shortens it to a number of columns.
func Clip(s string, columns int) string {
	const mark = "..."
	line := text.Line(s)
	if Width(line) <= columns {
		return line
	}
	used := len(mark)
	for i, r := range line {
		if used += runeWidth(r); used > columns {
			line = line[:i]
			break
		}
	}
	return line + mark[:max(0, min(columns, len(mark)))]
}
