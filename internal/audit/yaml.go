package audit

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxValues    = 100_000 // once aliases and extends are expanded; a long one counts for each 8 bytes
	entryCost    = 20      // what a mount or a port counts towards maxValues, since it is slower to judge
	maxDepth     = 64
	maxDocuments = 128 // Merging a document copies all that came before it.
)

// A node is a YAML value with its aliases and merge keys resolved. A nil one is absent, and safe to use.
type node struct {
	kind  yaml.Kind
	tag   string
	key   string // in the mapping that holds it
	value string
	items []*node // of a sequence or a mapping
	at    origin
}

func (n *node) all() []*node {
	if n == nil {
		return nil
	}
	return n.items
}

func (n *node) get(key string) *node {
	for _, item := range n.all() {
		if item.key == key && item.tag != "!reset" {
			return item
		}
	}
	return nil
}

func (n *node) text() string {
	if n == nil {
		return ""
	}
	return n.value
}

func (n *node) null() bool { return n == nil || n.tag == "!!null" || n.tag == "!reset" }

// list returns the items of a sequence, and treats any other value as a sequence of one.
func (n *node) list() []*node {
	if n.null() {
		return nil
	} else if n.kind == yaml.SequenceNode {
		return n.items
	}
	return []*node{n}
}

// weight returns how much the node and all below it count towards maxValues.
func (n *node) weight() int {
	if n == nil {
		return 0
	}
	total := 1 + (len(n.key)+len(n.value))/8
	for _, item := range n.items {
		total += item.weight()
	}
	return total
}

// A yamlParser turns YAML into nodes. It counts the work of the whole audit, so that a hostile file cannot make that endless.
type yamlParser struct {
	spent  int // counts towards maxValues
	parsed int // counts towards maxDocuments
}

// spend counts values, and fails once there are too many or they are nested too deeply.
func (p *yamlParser) spend(at origin, values, depth int) error {
	p.spent += values
	if p.spent > maxValues || depth > maxDepth {
		return fmt.Errorf("%s: aliases or extends form a loop, or the files come to over %d values; write the services out, or audit fewer", at.where, maxValues)
	}
	return nil
}

// documents parses a file. The parser's own messages can quote the input, so only their line is kept.
func (p *yamlParser) documents(content string, file origin) (documents []*node, err error) {
	for decoder := yaml.NewDecoder(strings.NewReader(content)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			line := 0
			_, _ = fmt.Sscanf(err.Error(), "yaml: line %d", &line)
			if line > 0 {
				file.where += fmt.Sprint(":", line)
			}
			return nil, fmt.Errorf("%s: this is not YAML; indent with plain spaces and check the quotes and anchors, or see docker compose config", file.where)
		}
		p.parsed++
		if p.parsed > maxDocuments {
			return nil, fmt.Errorf("%s: there are over %d YAML documents; audit the result of docker compose config", file.where, maxDocuments)
		}
		for _, top := range document.Content {
			n, err := p.resolve(top, file, 0)
			if err != nil {
				return nil, err
			}
			documents = append(documents, n)
		}
	}
}

func (p *yamlParser) resolve(y *yaml.Node, file origin, depth int) (*node, error) {
	n := &node{kind: y.Kind, tag: y.ShortTag(), at: file}
	n.at.where += fmt.Sprint(":", y.Line)
	if err := p.spend(n.at, 1+len(y.Value)/8, depth); err != nil {
		return nil, err
	}
	switch {
	case y.Kind == yaml.AliasNode:
		return p.resolve(y.Alias, file, depth+1)
	case n.tag == "!!binary":
		return nil, fmt.Errorf("%s: a value is in base64; write it as text", n.at.where)
	case y.Kind == yaml.ScalarNode && !n.null():
		n.value = y.Value
	}
	for _, child := range y.Content {
		item, err := p.resolve(child, file, depth+1)
		if err != nil {
			return nil, err
		}
		n.items = append(n.items, item)
	}
	if y.Kind == yaml.MappingNode {
		return n, n.pair()
	}
	return n, nil
}

// pair turns alternating keys and values into named items. A mapping's own keys beat merged ones, and the first merged beats the next.
func (n *node) pair() error {
	var own, merged []*node
	seen := map[string]bool{}
	for pair := range slices.Chunk(n.items, 2) {
		key, value := pair[0], pair[1]
		switch {
		case key.tag == "!!merge":
			for _, from := range value.list() {
				if from.kind != yaml.MappingNode {
					return fmt.Errorf("%s: << takes mappings; name the anchor of one", key.at.where)
				}
				merged = append(merged, from.items...)
			}
		case seen[key.value]:
			return fmt.Errorf("%s: this key is repeated; keep one", key.at.where)
		default:
			seen[key.value] = true
			value.key = key.value
			value.at = key.at
			own = append(own, value)
		}
	}
	for _, item := range merged {
		if !seen[item.key] {
			seen[item.key] = true
			own = append(own, item)
		}
	}
	n.items = own
	return nil
}

// withoutMergeTags copies a value without !reset and !override, which do not reach through extends or include.
func (n *node) withoutMergeTags() *node {
	if n == nil {
		return nil
	}
	result := *n
	result.items = nil
	if n.tag == "!override" {
		result.tag = ""
	}
	for _, item := range n.items {
		if item.tag != "!reset" {
			result.items = append(result.items, item.withoutMergeTags())
		}
	}
	return &result
}

// overlay lays one value over another as Compose does, and changes neither. Lists are joined, so an entry that
// Compose would replace is judged as well.
func overlay(base, over *node) *node {
	switch {
	case over == nil, base != nil && over.tag == "!!null":
		return base
	case base.null(), over.tag == "!reset", over.tag == "!override", listed("command entrypoint test", over.key) && over.kind != yaml.MappingNode:
		return over
	case base.kind == yaml.ScalarNode && over.kind == yaml.ScalarNode && over.key != "env_file":
		return over
	}
	result := *over
	if base.kind != yaml.MappingNode || over.kind != yaml.MappingNode {
		// Where a list meets a mapping, the mapping's items keep their keys.
		entries := func(n *node) []*node {
			if n.kind == yaml.ScalarNode {
				return []*node{{kind: n.kind, value: n.value, at: n.at}}
			}
			return n.items
		}
		result.kind = yaml.SequenceNode
		result.items = slices.Concat(entries(base), entries(over))
		return &result
	}
	result.items = slices.Clone(base.items)
	index := map[string]int{}
	for i, item := range base.items {
		index[item.key] = i
	}
	for _, item := range over.items {
		switch i, ok := index[item.key]; {
		case !ok:
			result.items = append(result.items, item)
		case item.tag == "!!null" && listed("environment args", over.key): // it takes the host's value
			result.items[i] = item
		default:
			result.items[i] = overlay(base.items[i], item)
		}
	}
	return &result
}
