// Package text prepares strings that room did not write, so that they stay text on a terminal or in a shell.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Line escapes everything that could move the cursor, start a new line or reorder what is shown.
func Line(s string) string { return escape(s, "") }

// Block is Line for text that keeps its tabs and newlines.
func Block(s string) string { return escape(s, "\t\n") }

// Characters with no width that no language needs, and that can carry text which only a program sees.
var invisible = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x200b, Hi: 0x200b, Stride: 1}, {Lo: 0x2060, Hi: 0x2064, Stride: 1}},
	R32: []unicode.Range32{{Lo: 0xe0000, Hi: 0xe007f, Stride: 1}},
}

// JSON escapes the controls that Go's encoder leaves as they are, and that a terminal may obey.
func JSON(encoded string) string {
	var b strings.Builder
	for _, r := range encoded {
		if r >= 0x7f && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func escape(s, keep string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case strings.ContainsRune(keep, r):
			b.WriteRune(r)
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp, invisible):
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			b.WriteRune(r)
		}
		s = s[size:]
	}
	return b.String()
}

// Glob quotes s as a glob that matches only s.
func Glob(s string) string { return globQuoter.Replace(s) }

var globQuoter = strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`, `\`, `\\`)

// Shell quotes s as one word of a command that the user may paste.
func Shell(s string) string {
	special := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("@%+:,./_-", r)
	}
	if s != "" && !strings.ContainsFunc(s, special) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Count gives "1 file" or "2 files".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Size gives a number of bytes as "12 kB" or "1.5 GB".
func Size(bytes int64) string {
	n, unit := float64(bytes)/1000, 0
	for ; n >= 999.5 && unit < 3; unit++ {
		n /= 1000
	}
	digits := 0
	if n < 9.95 && unit > 0 {
		digits = 1
	}
	return fmt.Sprintf("%.*f %cB", digits, n, "kMGT"[unit])
}

// Duration gives "2h" or "1h30m", with no zero parts at the end.
func Duration(d time.Duration) string {
	s := d.String()
	if whole, ok := strings.CutSuffix(s, "m0s"); ok {
		s = whole + "m"
	}
	if whole, ok := strings.CutSuffix(s, "h0m"); ok {
		s = whole + "h"
	}
	return s
}

// List joins the first few items and counts the rest.
func List(items []string) string {
	const shown = 5
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

// Variable shortens what should be a variable's name if it looks like a value: writing $KEY for KEY is an easy slip.
func Variable(name string) string {
	if before, _, assigns := strings.Cut(name, "="); assigns && Variable(before) == before {
		return before + "=..."
	}
	for word := range strings.SplitSeq(name, "_") {
		if len(word) >= 16 || len(name) >= 16 && word != strings.ToUpper(word) && strings.ContainsAny(word, "0123456789") {
			return strings.ToValidUTF8(name[:4], "") + "..."
		}
	}
	return name
}
