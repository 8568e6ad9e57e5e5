package audit

import (
	"errors"
	"strings"
)

// split cuts a shell's line into commands and words. Variables and substitutions stay as they were written,
// which no library of a splitter's size offers.
func split(line string) ([][]string, error) {
	var s splitter
	for line = strings.ReplaceAll(line, "\r\n", "\n"); line != ""; {
		line = line[s.step(line):]
	}
	if s.quote != 0 {
		return nil, errors.New("the command has a quote that is not closed; close it, or pass the command as separate words")
	}
	s.endCommand()
	return s.commands, nil
}

type splitter struct {
	commands   [][]string
	words      []string
	word       strings.Builder
	started    bool // the word exists, even if it is empty
	windows    bool // the word is a Windows path, whose backslashes escape nothing
	redirected bool // the word is a redirection's file
	quote      byte
}

// step takes the start of rest, and returns its length.
func (s *splitter) step(rest string) int {
	c := rest[0]
	switch {
	case s.quote != 0 && c == s.quote:
		s.quote = 0
	case s.quote == '\'':
		s.write(rest[:1])
	case continuation(rest) > 0 && (c == '\\' || !s.started):
		return continuation(rest)
	case c == '\\' && len(rest) > 1 && !s.windows && (s.quote == 0 || strings.ContainsAny(rest[1:2], "\"\\$`")):
		s.write(rest[1:2])
		return 2
	case referenceLength(rest) > 0:
		s.windows = s.windows || c == '%' || strings.HasPrefix(rest, "$env:") || strings.HasPrefix(rest, "$Env:")
		s.write(rest[:referenceLength(rest)])
		return referenceLength(rest)
	case s.quote != 0:
		s.write(rest[:1])
	case strings.HasPrefix(rest, "$'"), strings.HasPrefix(rest, `$"`):
		s.write("${}") // the shell may make anything of it
	case c == '\'', c == '"':
		s.quote = c
		s.started = true
	case c == '#' && !s.started:
		comment, _, _ := strings.Cut(rest, "\n")
		return len(comment)
	case c == ' ', c == '\t':
		s.endWord()
	case c == '<', c == '>', strings.HasPrefix(rest, "&>"):
		s.redirected = s.redirected || listed("0 1 2", s.word.String())
		s.endWord()
		s.redirected = true
		return len(rest) - len(strings.TrimLeft(rest, "<>&"))
	case strings.IndexByte("\n;&|()", c) >= 0:
		s.endCommand()
	default:
		word := s.word.String()
		s.windows = s.windows || strings.HasPrefix(rest, `:\`) && (len(word) == 1 || len(word) > 1 && word[len(word)-2] == '=')
		s.write(rest[:1])
	}
	return 1
}

// continuation measures the mark that joins a line to the next in sh, PowerShell or cmd.
func continuation(rest string) int {
	if strings.IndexByte("\\`^", rest[0]) < 0 {
		return 0
	}
	if after := strings.TrimLeft(rest[1:], " \t"); after == "" || after[0] == '\n' {
		return min(len(rest), len(rest)-len(after)+1)
	}
	return 0
}

func (s *splitter) write(part string) {
	s.word.WriteString(part)
	s.started = true
}

func (s *splitter) endWord() {
	if !s.started {
		return
	}
	if !s.redirected {
		s.words = append(s.words, s.word.String())
	}
	s.word.Reset()
	s.started, s.windows, s.redirected = false, false, false
}

func (s *splitter) endCommand() {
	s.endWord()
	if len(s.words) > 0 {
		s.commands = append(s.commands, s.words)
	}
	s.words = nil
	s.redirected = false
}
