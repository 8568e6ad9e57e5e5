package devcontainer

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// Parse reads JSON with comments and trailing commas. An error starts with its line: "3: ...".
func Parse(content string) (*Config, error) {
	// The newline ends a comment on the last line.
	root, err := hujson.Parse([]byte(content + "\n"))
	if err != nil {
		var line, column int
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, fmt.Errorf("%d: the JSON ends too early; close each bracket, string and comment", max(1, line-1))
		}
		return nil, fmt.Errorf("%d: this is not JSON at column %d; check the commas and quotes there", line, column)
	}
	p := new(parser)
	for i := range len(content) {
		if content[i] == '\n' {
			p.newlines = append(p.newlines, i)
		}
	}
	c := new(Config)
	for key, v := range p.members("the file", root) {
		p.property(c, key.Value, v)
	}
	if p.err != nil {
		return nil, p.err
	}
	return c, nil
}

// A parser walks the syntax tree, since encoding/json has no lines and takes "Privileged" for "privileged".
type parser struct {
	newlines []int
	err      error // the first
}

func (p *parser) property(c *Config, key string, v hujson.Value) {
	switch key {
	case "image":
		c.Image = p.scalar(key, v)
	case "dockerFile":
		c.Dockerfile = p.scalar(key, v)
	case "build":
		for key, v := range p.members(key, v) {
			switch key.Value {
			case "dockerfile":
				c.Dockerfile = p.scalar("build.dockerfile", v)
			case "args":
				c.BuildArgs = p.pairs("build.args", v)
			case "options":
				c.BuildOptions = p.list("build.options", v)
			}
		}
	case "dockerComposeFile":
		c.ComposeFiles = p.list(key, v)
	case "service":
		c.Service = p.scalar(key, v)
	case "runArgs":
		c.RunArgs = p.list(key, v)
	case "mounts":
		c.Mounts = nil
		for _, item := range items(v) {
			c.Mounts = append(c.Mounts, p.mount(item))
		}
	case "workspaceMount":
		c.WorkspaceMount = p.scalar(key, v)
	case "containerEnv":
		c.ContainerEnv = p.pairs(key, v)
	case "remoteEnv":
		c.RemoteEnv = p.pairs(key, v)
	case "privileged":
		if c.Privileged = p.scalar(key, v); !strings.ContainsRune("tfn", rune(v.Value.Kind())) {
			p.fail(v, key, "true or false, without quotes")
		}
	case "capAdd":
		c.CapAdd = p.list(key, v)
	case "securityOpt":
		c.SecurityOpt = p.list(key, v)
	case "appPort":
		c.AppPorts = p.list(key, v)
		for i, item := range items(v) {
			if port := &c.AppPorts[i].Value; item.Value.Kind() == '0' {
				*port = "127.0.0.1:" + *port + ":" + *port
			}
		}
	case "features", "dependsOn": // a feature's own file has the second
		for id, options := range p.members(key, v) {
			c.Features = append(c.Features, Feature{id, p.leaves(nil, "version", options)})
		}
	case "initializeCommand":
		c.HostCommand = p.command(v)
	case "onCreateCommand", "updateContentCommand", "postCreateCommand", "postStartCommand", "postAttachCommand":
		c.Commands = append(c.Commands, p.command(v)...)
	case "customizations":
		c.Customizations = p.leaves(nil, key, v)
	}
}

func (p *parser) line(v hujson.Value) int {
	before, _ := slices.BinarySearch(p.newlines, v.StartOffset)
	return before + 1
}

func (p *parser) fail(v hujson.Value, what, want string) {
	p.err = cmp.Or(p.err, fmt.Errorf("%d: %s has the wrong type; write %s", p.line(v), what, want))
}

func (p *parser) scalar(what string, v hujson.Value) String {
	literal, ok := v.Value.(hujson.Literal)
	if !ok {
		p.fail(v, what, "a string here")
	}
	if !ok || literal.Kind() == 'n' {
		return String{}
	}
	return String{literal.String(), p.line(v)}
}

// items takes a lone value for a list of one.
func items(v hujson.Value) []hujson.Value {
	if array, ok := v.Value.(*hujson.Array); ok {
		return array.Elements
	} else if v.Value.Kind() == 'n' {
		return nil
	}
	return []hujson.Value{v}
}

func (p *parser) list(what string, v hujson.Value) (list []String) {
	for _, item := range items(v) {
		list = append(list, p.scalar(what, item))
	}
	return list
}

func (p *parser) members(what string, v hujson.Value) iter.Seq2[String, hujson.Value] {
	return func(yield func(String, hujson.Value) bool) {
		object, ok := v.Value.(*hujson.Object)
		if !ok {
			if v.Value.Kind() != 'n' {
				p.fail(v, what, "an object in braces")
			}
			return
		}
		for _, m := range object.Members {
			if !yield(p.scalar(what, m.Name), m.Value) {
				return
			}
		}
	}
}

func (p *parser) pairs(what string, v hujson.Value) (pairs []Pair) {
	for name, value := range p.members(what, v) {
		pairs = append(pairs, Pair{name.Value, p.scalar(what, value)})
	}
	return pairs
}

// leaves appends every scalar under v, named by the nearest key.
func (p *parser) leaves(pairs []Pair, name string, v hujson.Value) []Pair {
	switch v.Value.Kind() {
	case '{':
		for key, member := range p.members(name, v) {
			pairs = p.leaves(pairs, key.Value, member)
		}
	case '[':
		for _, item := range items(v) {
			pairs = p.leaves(pairs, name, item)
		}
	default:
		pairs = append(pairs, Pair{name, p.scalar(name, v)})
	}
	return pairs
}

func (p *parser) command(v hujson.Value) (words []String) {
	for _, leaf := range p.leaves(nil, "", v) {
		if leaf.Value != "" {
			words = append(words, leaf.String)
		}
	}
	return words
}

func (p *parser) mount(v hujson.Value) String {
	if v.Value.Kind() != '{' {
		return p.scalar("mounts", v)
	}
	var fields []string
	for _, pair := range p.pairs("mounts", v) {
		if pair.Name == "type" || pair.Name == "source" || pair.Name == "target" {
			fields = append(fields, pair.Name+"="+pair.Value)
		}
	}
	var record strings.Builder
	p.err = cmp.Or(p.err, csv.NewWriter(&record).WriteAll([][]string{fields}))
	return String{strings.TrimSuffix(record.String(), "\n"), p.line(v)}
}
