package gitpush

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Limits on the part of a push that comes before its pack.
const (
	MaxUpdates = 1024
	maxRequest = 1 << 20
	maxLine    = 4096
)

// An ID names an object, in lower-case hexadecimal.
type ID string

// Zero reports whether the ID stands for a ref that does not exist.
func (id ID) Zero() bool { return strings.Trim(string(id), "0") == "" }

func parseID(s string) (ID, bool) {
	return ID(s), (len(s) == 40 || len(s) == 64) && strings.Trim(s, "0123456789abcdef") == ""
}

// An Update moves one ref. The server makes it only if the ref is still at Old.
type Update struct {
	Old, New ID
	Ref      string
}

// A Request is the part of a push that comes before its pack. With no updates it is git's probe, and has no pack.
type Request struct {
	Updates []Update
	Options []string

	shallow      []ID
	capabilities []string
}

// The capabilities that are passed on. One that is not known might change what the rest means.
var capabilities = []string{
	"report-status", "report-status-v2", "side-band-64k", "quiet", "atomic", "ofs-delta", "push-options", "delete-refs",
	"object-format=", "agent=", "session-id=",
}

// ReadRequest reads up to the pack, and nothing of it.
func ReadRequest(body io.Reader) (*Request, error) {
	limited := &io.LimitedReader{R: body, N: maxRequest}
	r := new(Request)
	err := eachLine(limited, r.readUpdate)
	if err == nil && r.has("push-options") {
		err = eachLine(limited, func(option string) error {
			if r.Options = append(r.Options, option); strings.ContainsFunc(option, isControl) {
				return errors.New("a push option has a control character")
			}
			return nil
		})
	}
	if err != nil && limited.N == 0 {
		err = errors.New("its list of refs and options is over 1 MiB")
	}
	return r, err
}

func eachLine(r io.Reader, f func(string) error) error {
	for {
		packet, err := readPacket(r)
		if packet == nil {
			return err
		} else if len(packet) > maxLine {
			return fmt.Errorf("it has a line of over %d bytes", maxLine)
		}
		if err := f(strings.TrimSuffix(string(packet), "\n")); err != nil {
			return err
		}
	}
}

func (r *Request) readUpdate(line string) error {
	if rest, ok := strings.CutPrefix(line, "shallow "); ok && len(r.Updates) == 0 {
		if id, ok := parseID(rest); ok {
			r.shallow = append(r.shallow, id)
			return nil
		}
	}
	if len(r.Updates) == 0 {
		var offered string
		line, offered, _ = strings.Cut(line, "\x00")
		for word := range strings.FieldsSeq(offered) {
			name := word[:strings.IndexByte(word, '=')+1]
			if (slices.Contains(capabilities, word) || slices.Contains(capabilities, name)) && !strings.ContainsFunc(word, isControl) {
				r.capabilities = append(r.capabilities, word)
			}
		}
	}
	old, rest, _ := strings.Cut(line, " ")
	next, ref, _ := strings.Cut(rest, " ")
	from, okFrom := parseID(old)
	to, okTo := parseID(next)
	switch {
	case line == "push-cert":
		return errors.New("it is signed, and the gate cannot check signed pushes; use git push --no-signed")
	case !okFrom || !okTo || len(from) != len(to) || len(r.Updates) > 0 && len(from) != len(r.Updates[0].Old):
		return errors.New("it has a line that is no update of a ref")
	case !validRef(ref):
		return errors.New("it names a ref that git does not allow")
	case slices.ContainsFunc(r.Updates, func(u Update) bool { return u.Ref == ref }):
		return errors.New("it names a ref twice")
	case len(r.Updates) == MaxUpdates:
		return fmt.Errorf("it updates more than %d refs; push fewer at a time", MaxUpdates)
	}
	r.Updates = append(r.Updates, Update{from, to, ref})
	return nil
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }

// validRef follows git check-ref-format.
func validRef(ref string) bool {
	return strings.HasPrefix(ref, "refs/") && !strings.HasSuffix(ref, ".") &&
		!strings.ContainsFunc(ref, isControl) && !strings.ContainsAny(ref, ` ~^:?*[\`) &&
		!strings.Contains(ref, "..") && !strings.Contains(ref, "@{") &&
		!slices.ContainsFunc(strings.Split(ref, "/"), func(part string) bool {
			return part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock")
		})
}

func (r *Request) has(capability string) bool { return slices.Contains(r.capabilities, capability) }

// Encode writes the request anew, so that a server gets what was judged and not what was sent.
func (r *Request) Encode() []byte {
	if len(r.Updates) == 0 {
		return []byte(flush)
	}
	var b []byte
	for _, id := range r.shallow {
		b = appendPacket(b, "shallow "+string(id))
	}
	for i, u := range r.Updates {
		line := fmt.Sprint(u.Old, " ", u.New, " ", u.Ref)
		if i == 0 {
			line += "\x00" + strings.Join(r.capabilities, " ")
		}
		b = appendPacket(b, line)
	}
	if b = append(b, flush...); r.has("push-options") {
		for _, option := range r.Options {
			b = appendPacket(b, option+"\n")
		}
		b = append(b, flush...)
	}
	return b
}

// Rejection is a server's answer that turns down every update, each for its reason. It is nil if the client would not read one.
func (r *Request) Rejection(reason func(Update) string) []byte {
	if !r.has("report-status") && !r.has("report-status-v2") {
		return nil
	}
	report := appendPacket(nil, "unpack ok\n")
	for _, u := range r.Updates {
		report = appendPacket(report, fmt.Sprintf("ng %s %.1000s\n", u.Ref, reason(u)))
	}
	if report = append(report, flush...); !r.has("side-band-64k") {
		return report
	}
	var banded []byte
	for part := range slices.Chunk(report, maxPacket-5) {
		banded = appendPacket(banded, "\x01"+string(part))
	}
	return append(banded, flush...)
}
