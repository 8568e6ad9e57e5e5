package session

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"iter"
	"strconv"
	"strings"
)

// maxRecord is the length of a line at which a transcript is no longer read. One can hold several pasted images.
const maxRecord = 64 << 20

// A record is one line of a transcript.
type record []byte

// records yields the lines of a transcript. Each is valid only until the next.
func records(r io.Reader) iter.Seq[record] {
	return func(yield func(record) bool) {
		lines := bufio.NewScanner(io.LimitReader(r, maxSize))
		lines.Buffer(nil, maxRecord)
		for lines.Scan() && yield(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))) { //nolint:revive // the condition does the work
		}
	}
}

// field returns the first value that the record has of some dotted fields, which | joins. A number is a place in a list.
func (r record) field(names string) json.RawMessage {
	for name := range strings.SplitSeq(names, "|") {
		path := strings.Split(strings.TrimSpace(name), ".")
		if path[0] == "" || !bytes.Contains(r, []byte(`"`+path[len(path)-1]+`"`)) { // far quicker than decoding
			continue
		}
		value := json.RawMessage(r)
		for _, part := range path {
			value = child(value, part)
		}
		if len(value) > 0 && string(value) != "null" && string(value) != "false" {
			return value
		}
	}
	return nil
}

// text is field for a string. It returns "" for any other value.
func (r record) text(names string) (text string) {
	_ = json.Unmarshal(r.field(names), &text)
	return text
}

func child(value json.RawMessage, name string) json.RawMessage {
	var items []json.RawMessage
	if i, err := strconv.Atoi(name); err == nil && json.Unmarshal(value, &items) == nil && i >= 0 && i < len(items) {
		return items[i]
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(value, &fields) // anything else has no field
	return fields[name]
}

// inJSON spells text as a transcript does, without the quotes around it.
func inJSON(text string) string {
	return strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
}
