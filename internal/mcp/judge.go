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
	// These are values, subcommands and parts of addresses that nobody chooses as a password. Any other word could be one.
	usualWords = "true false yes no on off none auto all default debug trace info warn warning error critical silent verbose " +
		"development production stdio http sse json text utf-8 application/json mcp serve server start run exec x dlx tool " +
		"api stream events messages graphql v0 v1 v2 v3 v4 chrome chromium firefox webkit msedge"
	// A name with one of these words in it says that its value is a quantity, and no PIN.
	quantities = "port timeout limit max min size count interval retries ttl width height depth"

	// The options of a runner whose value is not yet what it runs.
	runnerOptions = "--from --package --with --directory --project"
	// The flags of a runner that a package or a module follows.
	beforePackage = "--from --package --with -y --yes -q --quiet -m --"
)

// runners are the commands whose first argument names a package, a module or a script.
var runners = []string{
	"npx", "bunx", "pnpx", "uvx", "pipx run", "pnpm dlx", "yarn dlx", "npm exec", "bun x", "bun run", "deno run", "uv run", "uv tool run", "python",
}

func isOneOf(list, word string) bool {
	return slices.Contains(strings.Fields(list), strings.ToLower(word))
}

func notAlphanumeric(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// hasWord reports whether the name of a variable, header or flag has one of a list's words in it.
func hasWord(list, name string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(name, notAlphanumeric), func(word string) bool { return isOneOf(list, word) })
}

// namesSecret reports whether the name of a variable, header or flag says that it holds a secret.
func namesSecret(name string) bool {
	hasStem := func(stem string) bool { return strings.Contains(strings.ToLower(name), stem) }
	return slices.ContainsFunc(strings.Fields(secretStems), hasStem) || hasWord(secretWords, name)
}

// judge gives the class of a part that follows some words of a command.
func (h Host) judge(p part, before []part) class {
	value := p.value.Reveal()
	switch {
	case value == "" || isOneOf("true false", value):
		return plain
	case namesSecret(p.key):
		return token
	case isPlainURL(value):
		return plain
	case p.place == inURL:
		return unclear
	case isOneOf(usualWords, value), isCount(value) && (len(value) <= 2 || hasWord(quantities, p.key)), h.isPath(value):
		return plain
	case p.place == inHeader:
		return token
	case p.place == inDir && isWords(value, 24, true):
		return plain
	case p.place != inCommand:
		return unclear
	case isFlag(value), (isCode(value) || namesProgram(p, before)) && isWords(value, 24, true):
		return plain
	}
	return unclear
}

// namesProgram reports whether a word stands where a command has its program, or a runner its package or module.
func namesProgram(p part, before []part) bool {
	if len(before) == 0 {
		return true
	}
	command := withoutVersion(filepath.Base(before[0].text()))
	for _, word := range before[1:] {
		if !isFlag(word.text()) && !isOneOf(runnerOptions, word.key) {
			command += " " + word.text()
		}
	}
	return slices.Contains(runners, command) && (p.key == "" || isOneOf(beforePackage, p.key))
}

// withoutVersion turns python3.12 into python.
func withoutVersion(program string) string { return strings.TrimRight(program, "0123456789.") }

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

// isPlainURL reports whether s is a web address with no user, no query, nothing like an id in its host, and only usual words
// in its path.
func isPlainURL(s string) bool {
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil || strings.ContainsAny(s, "?#%") {
		return false
	}
	looksRandom := func(label string) bool { return len(label) > 4 && !isWords(label, 20, true) }
	isUnusual := func(segment string) bool { return segment != "" && !isOneOf(usualWords, segment) }
	return !slices.ContainsFunc(strings.FieldsFunc(u.Hostname(), notAlphanumeric), looksRandom) &&
		!slices.ContainsFunc(strings.Split(u.Path, "/"), isUnusual)
}

// isPath reports whether s is written as a path, and names a file that exists or one with an ordinary name that could be made.
// A bare word is none even if the project has a file of that name, since a room could make files to match guesses at a password.
func (h Host) isPath(s string) bool {
	if first, _, _ := strings.Cut(s, "/"); !slices.Contains([]string{"", "~", ".", ".."}, first) {
		return false
	}
	path := hostpath.Absolute(s, h.Dir, h.Home)
	if _, err := os.Lstat(path); err == nil {
		return true
	}
	folder := filepath.Dir(path)
	return folder != "/" && exists(folder) && isWords(filepath.Base(path), 12, true)
}
