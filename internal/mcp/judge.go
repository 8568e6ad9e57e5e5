package mcp

// This file has the rule for what may come in. A part is plain only if it has a form that no secret has.

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/agent-room/room/internal/hostpath"
)

const (
	// A name with one of these in it says that its value is a secret. The short ones count only as whole words.
	secretStems = "token secret passw passphrase credential apikey accesskey privatekey authoriz authentic cookie bearer signature"
	secretWords = "key keys pass pw auth pat pin otp cred creds dsn sig jwt session"
	// These stand before a token in a header.
	schemes = "bearer basic token apikey api-key sentry-bearer"
	// These are values and subcommands that nobody chooses as a password.
	usualWords = "true false yes no on off none auto all default debug trace info warn warning error critical silent verbose " +
		"development production test stdio http sse json text utf-8 application/json mcp serve server start run exec x dlx tool"
	// The first argument of one of these, after its flags and subcommand, names a package or a module.
	runners = "npx bunx pnpx uvx pipx pnpm yarn npm bun uv deno python python3"
)

func isOneOf(list, word string) bool {
	return slices.Contains(strings.Fields(list), strings.ToLower(word))
}

func notAlphanumeric(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// namesSecret reports whether the name of a variable, header or flag says that it holds a secret.
func namesSecret(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(strings.Fields(secretStems), func(stem string) bool { return strings.Contains(name, stem) }) ||
		slices.ContainsFunc(strings.FieldsFunc(name, notAlphanumeric), func(word string) bool { return isOneOf(secretWords, word) })
}

// judge gives the class of a part that follows some words of a command.
func (h Host) judge(p part, before []part) class {
	value := p.value.Reveal()
	switch {
	case value == "" || isOneOf("true false", value):
		return plain
	case namesSecret(p.key):
		return token
	case p.place == inURL && isPlainURL(value):
		return plain
	case p.place == inURL:
		return unclear
	case isOneOf(usualWords, value) || isCount(value) || isPlainURL(value) || h.isPath(value):
		return plain
	case p.place == inHeader:
		return token
	case p.place != inCommand:
		return unclear
	case isFlag(value), strings.HasPrefix(p.key, "--") && isWords(value, 12, false), namesProgram(before) && isWords(value, 24, true):
		return plain
	}
	return unclear
}

// namesProgram reports whether the word after these is a program, a package or a module.
func namesProgram(before []part) bool {
	if len(before) == 0 {
		return true
	}
	names := func(p part) bool {
		return !isFlag(p.text()) && !isOneOf(usualWords, p.text()) && p.key != "--from" && p.key != "--package"
	}
	return isOneOf(runners, filepath.Base(before[0].text())) && !slices.ContainsFunc(before[1:], names)
}

func isCount(s string) bool { return len(s) <= 5 && strings.Trim(s, "0123456789") == "" }

// isFlag leaves out a short flag with its value attached, as in -psecret.
func isFlag(s string) bool {
	if name, isLong := strings.CutPrefix(s, "--"); isLong {
		return name == "" || !strings.ContainsAny(name, "=:@/") && isWords(strings.ToLower(name), 20, false)
	}
	return len(s) == 2 && s[0] == '-'
}

// isWords reports whether s is short words in lower case and small numbers, with the punctuation of names between them. A word
// can end in a digit if numbered is set, as in v2 or python3.
func isWords(s string, longest int, numbered bool) bool {
	for word := range strings.FieldsFuncSeq(s, func(r rune) bool { return strings.ContainsRune("/.-_,@=^~", r) }) {
		letters := word
		if numbered {
			letters = strings.TrimRight(word, "0123456789")
		}
		isWord := len(word) <= longest && len(word)-len(letters) <= 1 && strings.Trim(letters, "abcdefghijklmnopqrstuvwxyz") == ""
		if !isWord && (len(word) > 4 || !isCount(word)) {
			return false
		}
	}
	return len(s) <= 100
}

// isPlainURL reports whether s is a web address with no user, no query, and nothing like an id in its host or path.
func isPlainURL(s string) bool {
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil || strings.ContainsAny(s, "?#%") {
		return false
	}
	looksRandom := func(label string) bool { return len(label) > 20 || len(label) > 12 && !isWords(label, 20, true) }
	return !slices.ContainsFunc(strings.FieldsFunc(u.Hostname(), notAlphanumeric), looksRandom) && isWords(u.Path, 12, true)
}

// isPath reports whether s names a file that exists, or one with an ordinary name that could be made.
func (h Host) isPath(s string) bool {
	path := hostpath.Absolute(s, h.Dir, h.Home)
	if _, err := os.Lstat(path); err == nil {
		return true
	}
	_, err := os.Stat(filepath.Dir(path))
	return err == nil && strings.Contains(s, "/") && isWords(filepath.Base(path), 12, true)
}
