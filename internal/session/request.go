package session

import (
	"slices"
	"strings"

	"github.com/agent-room/room/internal/policy"
)

// A request is what a command line asks to resume. With neither words nor latest, it asks for a list to pick from.
type request struct {
	words  []string // one of which may be a session's id or name
	latest bool

	before, after []string // the command around the place for an id, less what asked for the latest
}

// naming returns the command that resumes the session with an id.
func (q request) naming(id string) []string { return slices.Concat(q.before, []string{id}, q.after) }

// parse reads an agent's command line, and reports whether it resumes a session.
func parse(spec policy.Sessions, command []string) (q request, resumes bool) {
	end := slices.Index(command, "--")
	if end < 0 {
		end = len(command)
	}
	if len(spec.Resume) == 0 || end == 0 {
		return request{}, false
	}
	args, rest := splitAssignment(spec, command[:end]), command[end:]
	at := index(args, func(arg string) bool { return slices.Contains(spec.Resume, arg) })
	latestAt := index(args, func(arg string) bool { return isFlag(arg) && slices.Contains(spec.Latest, arg) })
	if at >= 0 && at+1 < len(args) && slices.Contains(spec.Latest, args[at+1]) {
		latestAt = at + 1
	}

	switch {
	case at < 0 && (latestAt < 0 || !isFlag(spec.Resume[0])):
		return request{}, false
	case at < 0:
		args[latestAt] = spec.Resume[0]
		at = latestAt
		q.latest = true
	case isFlag(args[at]) && at+1 < len(args) && at+1 != latestAt && !isFlag(args[at+1]):
		q.words = args[at+1 : at+2]
	case latestAt >= 0:
		args = slices.Delete(args, latestAt, latestAt+1)
		if latestAt < at {
			at--
		}
		q.latest = true
	case !isFlag(args[at]): // a subcommand's id can come after flags and their values
		q.words = slices.DeleteFunc(slices.Clone(args[at+1:]), isFlag)
		q.latest = len(q.words) == 0 && !spec.Picker
	default:
		q.latest = !spec.Picker
	}
	q.before = args[:at+1]
	q.after = slices.Concat(args[at+1:], rest)
	return q, true
}

// splitAssignment returns a copy of a command with --resume=ID as two arguments.
func splitAssignment(spec policy.Sessions, command []string) (args []string) {
	for _, arg := range command {
		flag, value, assigns := strings.Cut(arg, "=")
		switch {
		case !assigns || !isFlag(flag) || !slices.Contains(spec.Resume, flag):
			args = append(args, arg)
		case value == "":
			args = append(args, flag)
		default:
			args = append(args, flag, value)
		}
	}
	return args
}

// index finds the first argument that matches, after the program's name. It returns -1 if none does.
func index(command []string, matches func(string) bool) int {
	if i := slices.IndexFunc(command[1:], matches); i >= 0 {
		return i + 1
	}
	return -1
}

func isFlag(arg string) bool { return strings.HasPrefix(arg, "-") }
