// Package bodyscan finds the fields of a JSON request that make a service connect elsewhere.
//
// It reads a body once and builds no tree. It refuses what two parsers could read differently, and takes every spelling
// of a name that some parser would. It does not know of a field that Fields leaves out, unless that is a tool.
package bodyscan

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// Fields describes the requests of one API. A field is a dotted path from the top, or with **. at its start from any
// depth. Lists are passed through: a.b is the b of each item of a.
type Fields struct {
	Content  []string `toml:"content"`  // hold an address that the service downloads
	Servers  []string `toml:"servers"`  // hold an address that it exchanges messages with
	Domains  []string `toml:"domains"`  // hold a name, at and below which it downloads what it likes
	Anywhere []string `toml:"anywhere"` // let it connect to hosts that are not named; FIELD=PATTERN is for some values only
	Data     []string `toml:"data"`     // have a shape of the user's own, and mean nothing to the service
	Browses  bool     `toml:"browses"`  // every request has it read pages of its own choice

	// Tools hold the tools. One that is neither Harmless nor a Fetcher can connect anywhere.
	Tools    []string  `toml:"tools"`
	ToolType string    `toml:"tool_type"` // the field of a tool that says what it is; without one, each of its names does
	Harmless []string  `toml:"harmless"`  // patterns of types
	Fetchers []Fetcher `toml:"fetchers"`
}

// A Fetcher is a type of tool that connects only where its own fields say, if it has them.
type Fetcher struct {
	Type    string `toml:"type"` // a pattern
	Server  string `toml:"server"`
	Domains string `toml:"domains"`
	Switch  string `toml:"switch"` // when false, the tool connects nowhere
}

// A Kind is how a service uses a destination.
type Kind int

// The kinds are those of Fields.
const (
	Anywhere Kind = iota
	Content
	Server
	Domain
	Pages // downloads from any host, by a Fetcher that was given no domains
)

// A Destination is where a request has the service connect.
type Destination struct {
	Kind    Kind
	Cause   string // the field or tool, as in "the field mcp_servers.url"
	Address string // as the request has it; none for Anywhere and Pages
}

// A Scanner is Fields, ready for use. It is safe for concurrent use.
type Scanner struct {
	fields        Fields
	top, anyDepth node
}

// A node is one name in the paths of Fields.
type node struct {
	children map[string]*node // by folded name
	lengths  uint64           // has a bit for the length of each, which spares most names a lookup
	spelling string           // if set, no other is accepted, since a service that passed over it would be less bounded

	uses   []use
	isData bool
	isTool bool
	detail string // the name under which a tool's field is kept until the tool has been read
	isList bool   // the detail may have several values
}

// A use is what a service does with the value of a field.
type use struct {
	kind           Kind
	cause, pattern string
}

// Compile checks the fields.
func Compile(f Fields) (*Scanner, error) {
	s := &Scanner{fields: f}
	patterns := slices.Clone(f.Harmless)
	names := slices.Concat(f.Data, f.Tools)
	for kind, fields := range [][]string{Anywhere: f.Anywhere, Content: f.Content, Server: f.Servers, Domain: f.Domains} {
		for _, field := range fields {
			field, pattern, _ := strings.Cut(field, "=")
			n := s.node(field)
			n.uses = append(n.uses, use{Kind(kind), "the field " + strings.TrimPrefix(field, "**."), pattern})
			names, patterns = append(names, field), append(patterns, pattern)
		}
	}
	for _, field := range f.Data {
		s.node(field).isData = true
	}
	for _, field := range f.Tools {
		tool := s.node(field)
		tool.isTool = true
		tool.addDetail(f.ToolType, false)
		for _, fetcher := range f.Fetchers {
			tool.addDetail(fetcher.Server, false)
			tool.addDetail(fetcher.Domains, true)
			tool.addDetail(fetcher.Switch, false)
		}
	}
	for _, fetcher := range f.Fetchers {
		if fetcher.Type == "" || cmp.Or(fetcher.Server, fetcher.Domains, fetcher.Switch) == "" {
			return nil, errors.New("give each fetcher a type, and a server, domains or a switch")
		}
		patterns = append(patterns, fetcher.Type)
	}
	for _, name := range names {
		if rest := strings.TrimPrefix(name, "**."); strings.Contains(rest, "*") || slices.Contains(strings.Split(rest, "."), "") {
			return nil, fmt.Errorf(`%.80q is no field; write one like "servers.url" or "**.image_url"`, name)
		}
	}
	for _, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil {
			return nil, fmt.Errorf(`%.80q is no pattern; write one like "web_fetch_*"`, pattern)
		}
	}
	return s, nil
}

func (s *Scanner) node(field string) *node {
	n := &s.top
	if rest, ok := strings.CutPrefix(field, "**."); ok {
		n, field = &s.anyDepth, rest
	}
	for name := range strings.SplitSeq(field, ".") {
		n = n.child(name)
	}
	return n
}

func (n *node) child(name string) *node {
	folded := string(fold(nil, []byte(name)))
	if n.children == nil {
		n.children = map[string]*node{}
	}
	if n.children[folded] == nil {
		n.children[folded] = &node{}
		n.lengths |= lengthBit(len(folded))
	}
	return n.children[folded]
}

func lengthBit(length int) uint64 { return 1 << (length % 64) }

func (n *node) addDetail(field string, isList bool) {
	if field == "" {
		return
	}
	for name := range strings.SplitSeq(field, ".") {
		n = n.child(name)
		n.spelling = name
	}
	n.detail, n.isList = field, isList
}

// matches takes no notice of case, and lets * stand for slashes too.
func matches(pattern, value string) bool {
	plain := func(s string) string { return strings.ToLower(strings.ReplaceAll(s, "/", " ")) }
	ok, _ := path.Match(plain(pattern), plain(value)) // Compile has checked it
	return ok
}
