package termfilter

import (
	"bytes"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// filtered also checks that the result is the same when the stream comes a byte at a time.
func filtered(t *testing.T, settings Filter, stream string) string {
	t.Helper()
	whole, split := settings, settings
	want := whole.Append(nil, []byte(stream))
	var got []byte
	for i := range len(stream) {
		got = split.Append(got, []byte{stream[i]})
	}
	if !bytes.Equal(got, want) {
		t.Errorf("%.80q gives %.80q at once, and %.80q by the byte", stream, want, got)
	}
	return string(want)
}

var passing = []string{
	"plain\r\n\tt\bext\a, Û Ý ✳ 日本語 🙂 \ufffd",
	"\x1b[1;38;2;1;2;3m\x1b[4:3m\x1b[m\x1b[5 q\x1b(0lqk\x1b(B",
	"\x1b7\x1b[10;20H\x1b[2J\x1b[K\x1b[1;24r\x1bM\x1b8",
	"\x1b[?1049h\x1b[?1000;1006h\x1b[?2004h\x1b[?2026l\x1b=",
	"\x1b[>1u\x1b[?u\x1b[<u\x1b[>4;2m",
	"\x1b[c\x1b[>0q\x1b[6n\x1b[?2026$p\x1b[18t\x1b]11;?\x1b\\\x1bP+q544e\x1b\\\x1bP$qm\x1b\\",
	"\x1b[22;0;0t\x1b]0;✳ a title\a\x1b[23;0;0t",
	"\x1b]8;id=1;https://example.test/a;b?c\x1b\\link\x1b]8;;\x1b\\",
	"\x1bP0;1q#0;2;0;0;0~~-\x1b\\\x1b_Ga=T,t=d,f=24;AAAA\x1b\\",
}

func TestWhatActsOnTheScreenPassesUnchanged(t *testing.T) {
	for _, stream := range passing {
		if got := filtered(t, Filter{}, stream); got != stream {
			t.Errorf("%q became %q", stream, got)
		}
	}
}

var changed = map[string]struct{ stream, want string }{
	"reading the clipboard":          {"\x1b]52;c;?\a", ""},
	"reading it, ended with ST":      {"\x1b]52;;?\x1b\\", ""},
	"reading it, ended with C1":      {"\x1b]52;;?\u009c", ""},
	"reading it, with a zero":        {"\x1b]052;c;?\a", ""},
	"reading it, with a control":     {"\x1b\x00]5\n2;c;?\a", ""},
	"reading it, after a write":      {"\x1b]52;c;YQ==;?\a", ""},
	"reading it, inside a title":     {"\x1b]2;t\x1b]52;c;?\a", "\x1b]2;t\x1b\\"},
	"reading it, around another":     {"\x1b\x1b]7;x\a]52;c;?\a", "]52;c;?\a"},
	"reading it, through tmux":       {"\x1bPtmux;\x1b\x1b]52;c;?\a\x1b\\", ""},
	"reading it, through screen":     {"\x1bP\x1b]52;c;?\a\x1b\\", ""},
	"reading it, with C1":            {"\u009d52;c;?\u009c", "52;c;?"},
	"reading it, with 8 bits":        {"\x9d52;c;?\x9c", "\ufffd52;c;?\ufffd"},
	"an overlong escape":             {"\xc0\x9b]", "\ufffd\ufffd]"},
	"kitty's clipboard":              {"\x1b]5522;type=read;\x1b\\\x1b[?5522h", ""},
	"file transfer":                  {"\x1b]1337;File=name=YQ==:YQ==\a\x1b]5113;ac=send\x1b\\", ""},
	"the start of ZMODEM":            {"**\x18B00", "**B00"},
	"a picture from a file":          {"\x1b_Ga=T,t=f;YQ==\x1b\\\x1b_Gt=d,t=t;YQ==\x1b\\", ""},
	"remote control":                 {"\x1bP@kitty-cmd{}\x1b\\\x1bP1000p\x1b\\", ""},
	"the title and screen read back": {"\x1b[21t\x1b[021t\x1b[1;1;1;1;1;1*y\x05", ""},
	"a question that is echoed":      {"\x1bP$qtext\x1b\\\x1b]50;?\a", ""},
	"the window and the printer":     {"\x1b[3;0;0t\x1b[5i", ""},
	"leaving UTF-8":                  {"\x1b%@\x1b G", ""},
	"the working folder":             {"\x1b]7;file:///tmp\a\x1b]9;9;/tmp\a", ""},
	"a link to a program":            {"\x1b]8;;ssh://example.test\a", ""},
	"one mode of several":            {"\x1b[?3;25;2l", "\x1b[?25l"},
	"a notification":                 {"\x1b]9;done\a", "\a"},
	"screen's title":                 {"\x1bkvim\x1b\\", "\x1b]2;vim\x1b\\"},
	"a cancelled sequence":           {"\x1b]2;t\x18", ""},
	"too many parameters":            {"\x1b[" + strings.Repeat("1;", maxHeader) + "m", ""},
}

func TestWhatReachesFurtherIsDropped(t *testing.T) {
	for name, c := range changed {
		for _, clipboard := range []bool{false, true} {
			if got := filtered(t, Filter{Clipboard: clipboard}, "<"+c.stream+">"); got != "<"+c.want+">" {
				t.Errorf("%s: got %q", name, got)
			}
		}
	}
}

func TestTheClipboardIsSetOnlyIfAllowed(t *testing.T) {
	const set = "\x1b]52;c;YQ==\a"
	if got := filtered(t, Filter{}, set); got != "" {
		t.Errorf("by default: %q", got)
	}
	if got := filtered(t, Filter{Clipboard: true}, set); got != set {
		t.Errorf("when allowed: %q", got)
	}
}

func TestAnEightBitTerminalGetsItsTextAndNoControl(t *testing.T) {
	if got := filtered(t, Filter{EightBit: IsEightBit("de_DE.ISO-8859-1")}, "\xe9 \xc3\x9d"); got != "\xe9 \xc3" {
		t.Errorf("got %q", got)
	}
}

func TestAnEndlessStringIsNotKept(t *testing.T) {
	var f Filter
	out := f.Append(nil, []byte("\x1b]2;"+strings.Repeat("a", maxData+1000)))
	if len(f.sequence.data) > maxData {
		t.Errorf("%d bytes are held", len(f.sequence.data))
	}
	if out = f.Append(out, []byte("\aafter")); string(out) != "after" {
		t.Errorf("got %.40q", out)
	}
}

// wellFormed is a second opinion, which shares no code with the filter: text, and whole sequences with no control inside.
var wellFormed = regexp.MustCompile(`^([ -~\x{a0}-\x{10ffff}\a\x08\t\n\v\f\r\x0e\x0f]` +
	`|\x1b[()*+#]?[0-9=>A-Ocno]` +
	`|\x1b\[[<=>?]?[0-9:;]*[ -/]?[@-hj-xz-~]` +
	`|\x1b\]([01248]|9;4|1[0-2479]|104|11[0-279]|22|66|133)(;\P{Cc}*)?(\a|\x1b\\)` +
	`|\x1b(P[0-9:;]*[+$]?q|_G)[ -~]*\x1b\\)*$`)

func FuzzOnlyWholeAllowedSequencesComeOut(f *testing.F) {
	for _, stream := range passing {
		f.Add(stream)
	}
	for _, c := range changed {
		f.Add(c.stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		out := filtered(t, Filter{}, stream)
		if !utf8.ValidString(out) || !wellFormed.MatchString(out) {
			t.Errorf("%q gives %q", stream, out)
		}
		if again := filtered(t, Filter{}, out); again != out {
			t.Errorf("%q gives %q, and that gives %q", stream, out, again)
		}
	})
}
