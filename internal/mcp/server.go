// Package mcp brings the user's MCP servers into a room, without their tokens.
//
// Read takes the servers from an agent's settings, and judges each part of their definitions. Choose says which of them a
// run gets, and what they add to it. Propose turns one of the others into tables for the user's file. Nothing here starts a
// server or writes a file.
package mcp

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/text"
)

// A Table is decoded JSON or TOML of an agent's, whose shape only its preset knows.
type Table = map[string]any

// A Server is one definition in the user's settings for an agent.
type Server struct {
	Name    string
	Project string // the folder for which alone the user has set it up, or ""

	agent    string
	format   policy.MCPFormat
	parts    []part // the words of its command in their order, and then the others
	options  Table  // the fields that can hold no secret, such as timeouts
	obstacle string // why no room can have it, or ""
}

// A place is where in a definition a part stands.
type place int

const (
	inCommand place = iota
	inEnv
	inDir
	inURL
	inHeader
)

// A class says whether a part may enter a room.
type class int

const (
	unclear class = iota // it could be a secret, so it keeps its server out until the user says what it is
	plain                // it cannot be a secret
	token                // the room gets a placeholder for it
)

// A part is a piece of text in a definition.
type part struct {
	place place
	key   string // the name of its variable, header or field
	label string // how the user names it
	class class

	prefix string        // what stands before the value and is no secret, such as "Bearer " or "--key="
	value  secret.Value  // with its references expanded
	from   secret.Source // where the value is, if it is one reference
}

func (p part) text() string { return p.prefix + p.value.Reveal() }

// at returns the parts in one place.
func (s Server) at(where place) []part {
	return slices.DeleteFunc(slices.Clone(s.parts), func(p part) bool { return p.place != where })
}

// of returns the parts of one class.
func (s Server) of(c class) []part {
	return slices.DeleteFunc(slices.Clone(s.parts), func(p part) bool { return p.class != c })
}

func labels(parts []part) []string {
	names := []string{}
	for _, p := range parts {
		names = append(names, p.label)
	}
	return names
}

// IsRemote reports whether the server has an address in place of a command.
func (s Server) IsRemote() bool { return len(s.at(inURL)) > 0 }

// decided returns the server with the labelled parts as plain, and all others that could be secrets as tokens.
func (s Server) decided(plainLabels []string) Server {
	s.parts = slices.Clone(s.parts)
	for i, p := range s.parts {
		if p.class == plain || slices.Contains(plainLabels, p.label) {
			s.parts[i].class = plain
		} else {
			s.parts[i].class = token
		}
	}
	return s
}

// leak names a plain part that holds the value of one of the server's tokens, or returns "".
func (s Server) leak() string {
	for _, t := range s.of(token) {
		for _, p := range s.of(plain) {
			if t.value.In(p.text()) {
				return p.label
			}
		}
		if t.value.In(fmt.Sprint(s.options)) {
			return "options"
		}
	}
	return ""
}

// digest identifies what the server runs and where it connects. It owes nothing to the values of tokens.
func (s Server) digest() string {
	fields := []string{s.agent, s.Project, s.Name}
	for _, p := range s.parts {
		value := p.value.Reveal()
		if p.class != plain {
			value = string(p.from.Kind) + ":" + p.from.Ref
		}
		fields = append(fields, fmt.Sprint(p.place, p.class), p.key, p.prefix, value)
	}
	return hash(fields...)[:32]
}

func hash(fields ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", fields))
	return hex.EncodeToString(sum[:])
}

// importName is the name of the server's table in the user's file.
func (s Server) importName() string { return bareName(s.agent+"-"+s.Name, s.Project, 32) }

// secretName is the name of the secret for one of the server's tokens.
func (s Server) secretName(t part) string {
	name := "mcp-" + s.importName()
	if len(s.of(token)) > 1 {
		name += "-" + bareName(strings.TrimLeft(t.label, "-"), "", 20)
	}
	return name
}

// bareName makes a name that TOML and the store of secrets take. Where that loses something, or there is a scope, a hash
// tells it from others.
func bareName(name, scope string, longest int) string {
	bare := regexp.MustCompile(`[^\w-]+`).ReplaceAllString(name, "-")
	if bare == name && scope == "" && len(name) <= longest {
		return name
	}
	return bare[:min(len(bare), longest-7)] + "-" + hash(name, scope)[:6]
}

// shown gives the server's command or address, with a label in place of whatever could be a secret.
func (s Server) shown() string {
	var words []string
	for _, p := range slices.Concat(s.at(inURL), s.at(inCommand)) {
		if p.class == plain {
			words = append(words, text.Shell(p.text()))
		} else {
			words = append(words, "<"+p.label+">")
		}
	}
	return strings.Join(words, " ")
}

// roomVariables are those without which a server could not use the gate.
var roomVariables = []string{
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
	"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "DENO_CERT", "npm_config_cafile",
}

// definition builds the server's table for a room out of its parts, so that nothing unjudged can be in it. Placeholders are
// those of its tokens, by label.
func (s Server) definition(placeholders map[string]string) Table {
	f := s.format
	definition := maps.Clone(s.options)
	var command []string
	env, headers := Table{}, Table{}
	for _, p := range s.parts {
		value := p.text()
		if p.class != plain {
			value = p.prefix + placeholders[p.label]
		}
		switch p.place {
		case inCommand:
			command = append(command, value)
		case inEnv:
			env[p.key] = value
		case inHeader:
			headers[p.key] = value
		case inDir, inURL:
			definition[p.key] = value
		}
	}
	if len(headers) > 0 {
		definition[f.Headers] = headers
	}
	if len(command) == 0 {
		return definition
	}
	definition[f.Command] = command
	if f.Args != "" {
		definition[f.Command] = command[0]
		definition[f.Args] = command[1:]
	}
	if f.FiltersEnv && f.PassVars != "" {
		definition[f.PassVars] = roomVariables
	} else if f.FiltersEnv {
		for _, name := range roomVariables {
			env[name] = cmp.Or(env[name], any("${"+name+"}"))
		}
	}
	definition[f.Env] = env
	return definition
}
