package agent

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// The endings of the files that come in when a setting or an instruction names them.
var (
	scriptEndings   = strings.Fields(".sh .bash .zsh .fish .py .rb .pl .lua .jq .js .mjs .cjs .ts .mts .tsx")
	markdownEndings = strings.Fields(".md .mdc .markdown")
	documentEndings = strings.Fields(".txt .rst .toml .json .rules") // not as the argument of a command, where one may be a file of keys
)

const maxImportDepth = 5 // as deep as the agents follow

// outputs matches a redirection to a file, which a command writes and does not need, and which may be a private log.
var outputs = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`>\s*(?:"[^"]*"|'[^']*'|[^\s;&|()<>"'])+`) })

// namedIn returns the files that a setting's text names: it is a path, or a command with paths in it. The setting is in the
// file source, which the room has at target.
func (s Setup) namedIn(text, source, target string) []root {
	whole := strings.TrimPrefix(strings.TrimSpace(text), "file://")
	if inner, ok := strings.CutPrefix(whole, "{file:"); ok {
		whole = strings.TrimSuffix(inner, "}")
	}
	if roots := s.locate(whole, source, target, namedDocument); roots != nil {
		return roots
	}
	var roots []root
	for _, word := range shellWords(outputs().ReplaceAllString(text, " ")) {
		word = strings.TrimPrefix(word, "file:")
		if strings.HasPrefix(word, "/") || strings.HasPrefix(word, "~/") || strings.HasPrefix(word, "$") { // others are the project's
			roots = append(roots, s.locate(word, source, target, namedInCommand)...)
		}
	}
	return roots
}

// shellWords splits a command roughly as a shell does. A quoted part that has spaces is also split in turn, as sh -c would.
func shellWords(command string) []string {
	var words []string
	var word strings.Builder
	end := func() {
		if w := word.String(); w != "" {
			words = append(words, w)
			if strings.Contains(w, " ") && len(w) < len(command) {
				words = append(words, shellWords(w)...)
			}
		}
		word.Reset()
	}
	var quote rune
	escaped := false
	for _, r := range strings.ReplaceAll(command, "${HOME}", "$HOME") {
		switch {
		case escaped:
			escaped = false
			word.WriteRune(r)
		case r == '\\' && quote == 0:
			escaped = true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case quote == 0 && (unicode.IsSpace(r) || strings.ContainsRune(";&|()<>=`{}", r)):
			end()
		default:
			word.WriteRune(r)
		}
	}
	end()
	return words
}

// locate returns what a path leads to on the host, if anything. A relative one starts beside the file source, which the room has at target.
func (s Setup) locate(name, source, target string, kind rootKind) []root {
	if rest, ok := strings.CutPrefix(name, "$HOME/"); ok {
		name = "~/" + rest
	}
	from, to := "", ""
	switch {
	case name == "" || len(name) > 4096:
		return nil
	case strings.HasPrefix(name, "~/") || filepath.IsAbs(name):
		name = s.inRoom(name)
	case !filepath.IsAbs(source): // a variable
		return nil
	default:
		from, to = filepath.Dir(source), filepath.Dir(target)
		if beside := filepath.Dir(hostpath.Real(source)); exists(filepath.Join(beside, name)) { // source is a link into a folder of dot files
			from = beside
		}
	}
	if exists(filepath.Join(from, name)) {
		return []root{{Source: filepath.Join(from, name), Target: filepath.Join(to, name), Kind: kind}}
	}
	if kind != namedDocument || !strings.Contains(name, "*") || strings.Contains(name, " ") || strings.Contains(name, "**") {
		return nil
	}
	matches, _ := doublestar.FilepathGlob(filepath.Join(from, name))
	var roots []root
	for _, match := range matches {
		roots = append(roots, root{Source: match, Target: filepath.Join(to, strings.TrimPrefix(match, from)), Kind: kind})
	}
	return roots
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// importsIn returns the files that a Markdown file imports with @PATH. As the agents do, it passes over code.
func (s Setup) importsIn(content []byte, source, target string) []root {
	var roots []root
	inFence := false
	for line := range bytes.Lines(content) {
		if trimmed := bytes.TrimSpace(line); bytes.HasPrefix(trimmed, []byte("```")) || bytes.HasPrefix(trimmed, []byte("~~~")) {
			inFence = !inFence
		}
		if inFence || !bytes.Contains(line, []byte("@")) {
			continue
		}
		for i, part := range strings.Split(strings.TrimPrefix(string(line), "\ufeff"), "`") {
			if i%2 == 1 {
				continue
			}
			for word := range strings.FieldsSeq(strings.ReplaceAll(part, `\ `, "\x00")) {
				if name, ok := strings.CutPrefix(word, "@"); ok {
					name, _, _ = strings.Cut(strings.ReplaceAll(name, "\x00", " "), "#")
					roots = append(roots, s.locate(name, source, target, imported)...)
				}
			}
		}
	}
	return roots
}

// mayBeNamed reports whether a file is of a kind that comes in when it is named.
func mayBeNamed(from *safefs.Dir, name string, mode fs.FileMode, kind rootKind) bool {
	ending := strings.ToLower(filepath.Ext(name))
	switch {
	case hidden(name):
		return false
	case slices.Contains(scriptEndings, ending), slices.Contains(markdownEndings, ending):
		return true
	case slices.Contains(documentEndings, ending):
		return kind != namedInCommand
	}
	file, _, err := from.OpenFile(name)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 4)
	_, _ = file.Read(head) // a short file is no program
	return bytes.HasPrefix(head, []byte("#!")) || mode&0o100 != 0 && slices.Contains([]string{"\x7fELF", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe"}, string(head))
}
