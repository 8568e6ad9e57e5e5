package bodyscan

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// Limits on what is kept of a body.
const (
	maxDestinations = 256
	maxText         = 16 << 10 // of a name, an address or a tool's detail
)

var (
	errTooMany = fmt.Errorf("it names over %d addresses", maxDestinations)
	errTooLong = fmt.Errorf("it has a name or an address of over %d KiB", maxText>>10)
)

// Scan lists the different destinations in a body. An error says why the body cannot be judged.
func (s *Scanner) Scan(body []byte) ([]Destination, error) {
	if !utf8.Valid(body) {
		return nil, errors.New("it is not UTF-8")
	}
	w := &walk{Scanner: s, reader: reader{data: body}}
	if w.peek() != '{' {
		return nil, errSyntax
	}
	if s.fields.Browses {
		w.add(Destination{Pages, "a search", ""})
	}
	w.value([]*node{&s.top}, nil, 0)
	if w.peek(); w.at < len(body) {
		w.fail(errSyntax)
	}
	if w.err != nil {
		return nil, w.err
	}
	return w.found, nil
}

// A walk is one pass over one body.
type walk struct {
	*Scanner
	reader
	found  []Destination
	folded []byte  // the latest name
	nodes  []*node // a stack of those that match the open members
}

// details are the values of the fields of one tool that say what it is and where it connects.
type details map[string][]string

// value reads one that the nodes match, within the tool if there is one.
func (w *walk) value(nodes []*node, tool details, depth int) {
	next := w.peek()
	switch {
	case depth > maxDepth:
		w.fail(errDepth)
	case next == '[':
		w.noteCompound(nodes, true)
		w.at++
		for first := true; w.more(']', first); first = false {
			w.value(nodes, tool, depth+1)
		}
	case next == '{':
		w.noteCompound(nodes, false)
		w.at++
		w.object(nodes, tool, depth)
	default:
		if token := w.scalar(); len(nodes) > 0 && w.err == nil && string(token) != "null" {
			w.noteScalar(nodes, tool, token)
		}
	}
}

func (w *walk) object(nodes []*node, tool details, depth int) {
	isTool := slices.ContainsFunc(nodes, func(n *node) bool { return n.isTool })
	if isTool {
		tool = details{}
	}
	var seen []*node
	base := len(w.nodes)
	for first := true; w.more('}', first); first = false {
		name := w.text(w.name())
		w.folded = fold(w.folded[:0], name)
		if isTool && w.fields.ToolType == "" {
			w.judgeTool(string(name), tool)
		}
		w.nodes = w.nodes[:base]
		w.descend(&w.anyDepth, name)
		for _, n := range nodes {
			w.descend(n, name)
		}
		matched := w.nodes[base:]
		if len(matched) > 0 && slices.Contains(seen, matched[0]) {
			w.fail(fmt.Errorf("it has the field %.40q twice", name))
		} else if len(matched) > 0 {
			seen = append(seen, matched[0])
		}
		if slices.ContainsFunc(matched, func(n *node) bool { return n.isData }) {
			w.skip(depth + 1)
		} else {
			w.value(matched, tool, depth+1)
		}
	}
	w.nodes = w.nodes[:base]
	if isTool && w.fields.ToolType != "" {
		w.judgeTool(append(tool[w.fields.ToolType], "")[0], tool)
	}
}

// descend pushes the child of n that the latest name matches, if there is one.
func (w *walk) descend(n *node, name []byte) {
	if n.lengths&lengthBit(len(w.folded)) == 0 {
		return
	}
	child := n.children[string(w.folded)]
	switch {
	case child == nil:
	case child.spelling != "" && child.spelling != string(name):
		w.fail(fmt.Errorf("it has %.40q for a tool's %s", name, child.spelling))
	default:
		w.nodes = append(w.nodes, child)
	}
}

func (w *walk) text(token []byte) []byte {
	if len(token) > maxText {
		w.fail(errTooLong)
		return nil
	}
	return unquote(token)
}

// noteCompound takes notice of a list or an object at the nodes. What is in it comes next.
func (w *walk) noteCompound(nodes []*node, isList bool) {
	for _, n := range nodes {
		if n.spelling != "" && isList && !n.isList || n.detail != "" && !isList {
			w.fail(fmt.Errorf("a tool's %s is of the wrong kind", n.spelling))
		}
		for _, u := range n.uses {
			if u.kind == Anywhere && u.pattern == "" && !isList {
				w.add(Destination{Anywhere, u.cause, ""})
			}
		}
	}
}

func (w *walk) noteScalar(nodes []*node, tool details, token []byte) {
	for _, n := range nodes {
		if n.isTool {
			w.judgeTool(string(w.text(token)), nil)
		}
		if n.detail != "" {
			if len(tool[n.detail]) == maxDestinations {
				w.fail(errTooMany)
			}
			value := string(w.text(token))
			if value == "false" && token[0] == '"' { // which some take for true
				value = string(token)
			}
			tool[n.detail] = append(tool[n.detail], value)
		}
		for _, u := range n.uses {
			switch {
			case u.kind == Content && bytes.HasPrefix(token, []byte(`"data:`)): // the content itself
			case u.pattern != "" && !matches(u.pattern, string(w.text(token))):
			case u.kind == Anywhere:
				w.add(Destination{Anywhere, u.cause, ""})
			default:
				w.add(Destination{u.kind, u.cause, string(w.text(token))})
			}
		}
	}
}

func (w *walk) judgeTool(kind string, tool details) {
	if slices.ContainsFunc(w.fields.Harmless, func(pattern string) bool { return pattern == kind || matches(pattern, kind) }) {
		return
	}
	cause := fmt.Sprintf("the tool %.40q", kind)
	i := slices.IndexFunc(w.fields.Fetchers, func(f Fetcher) bool { return matches(f.Type, kind) })
	if i < 0 {
		w.add(Destination{Anywhere, cause, ""})
		return
	}
	fetcher := w.fields.Fetchers[i]
	if slices.Equal(tool[fetcher.Switch], []string{"false"}) {
		return
	}
	switch {
	case len(tool[fetcher.Server])+len(tool[fetcher.Domains]) > 0:
	case fetcher.Server == "" && fetcher.Domains != "":
		w.add(Destination{Pages, cause, ""})
	default:
		w.add(Destination{Anywhere, cause, ""})
	}
	for _, address := range tool[fetcher.Server] {
		w.add(Destination{Server, cause, address})
	}
	for _, name := range tool[fetcher.Domains] {
		w.add(Destination{Domain, cause, name})
	}
}

func (w *walk) add(d Destination) {
	switch {
	case slices.ContainsFunc(w.found, func(known Destination) bool {
		return known == d || d.Kind != Anywhere && known.Kind == d.Kind && known.Address == d.Address
	}):
	case len(w.found) == maxDestinations:
		w.fail(errTooMany)
	default:
		w.found = append(w.found, d)
	}
}
