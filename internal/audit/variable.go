package audit

import (
	"path"
	"strings"
)

// An origin is where a setting was written, which decides what its paths and variables mean.
type origin struct {
	where, service string
	dir            string // of relative paths
	compose        bool   // written in a Compose file
	dotenv         bool   // a .env file, which is not read, may replace a variable's default
}

// unknown stands for what only the user's shell or environment knows. No path or argument can hold it.
const unknown = "\x00"

// dependable lists the variables that are always set, or whose typical value is the worst case. In a file, any other may be empty.
const dependable = `HOME USERPROFILE PWD USER COMPOSE_PROJECT_NAME XDG_RUNTIME_DIR SSH_AUTH_SOCK WAYLAND_DISPLAY XAUTHORITY KUBECONFIG`

// An expansion is a value with its variables replaced.
type expansion struct {
	value     string
	names     []string // of the variables
	defaulted bool
}

// expand replaces variables as shells, Compose, dev containers and Windows write them. Those that name a
// well-known place get a typical value, others their default, and the rest become unknown.
func (h *hostView) expand(s string, at origin) expansion {
	// Dev containers join the two to work on any system, since only one is set.
	for _, space := range []string{"${localEnv:", "${env:"} {
		home, profile := space+"HOME}", space+"USERPROFILE}"
		s = strings.ReplaceAll(strings.ReplaceAll(s, home+profile, home), profile+home, home)
	}
	var e expansion
	e.value = h.replace(&e, s, at, 0)
	return e
}

func (h *hostView) replace(e *expansion, s string, at origin, depth int) string {
	var b strings.Builder
	for s != "" {
		n := referenceLength(s)
		switch reference := s[:n]; {
		case strings.HasPrefix(s, "$$"):
			b.WriteByte('$')
			n = 2
		case n == 0:
			b.WriteByte(s[0])
			n = 1
		case depth > 8 || b.Len() > maxSize:
			b.WriteString(unknown)
		default:
			b.WriteString(h.reference(e, reference, at, depth))
		}
		s = s[n:]
	}
	return b.String()
}

// referenceLength measures the variable or command that s starts with, if any.
func referenceLength(s string) int {
	switch {
	case strings.HasPrefix(s, "${"), strings.HasPrefix(s, "$("):
		depth := 0
		closer := byte('}')
		if s[1] == '(' {
			closer = ')'
		}
		for i := range len(s) {
			switch s[i] {
			case s[1]:
				depth++
			case closer:
				if depth--; depth == 0 {
					return i + 1
				}
			}
		}
		return len(s)
	case s[0] == '`':
		if end := strings.IndexByte(s[1:], '`'); end >= 0 {
			return end + 2
		}
		return len(s)
	case strings.HasPrefix(s, "$env:"), strings.HasPrefix(s, "$Env:"):
		return 5 + nameLength(s[5:])
	case strings.HasPrefix(s, "$@"), strings.HasPrefix(s, "$*"):
		return 2
	case s[0] == '$' && nameLength(s[1:]) > 0:
		return 1 + nameLength(s[1:])
	case s[0] == '%':
		// Two characters are more likely a URL's escape.
		if n := nameLength(s[1:]); strings.HasPrefix(s[1+n:], "%") && (n > 2 || strings.EqualFold(s[1:1+n], "cd")) {
			return n + 2
		}
	}
	return 0
}

func nameLength(s string) int {
	return len(s) - len(strings.TrimLeft(s, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"))
}

func (h *hostView) reference(e *expansion, s string, at origin, depth int) string {
	var name, rest string
	fromEnvironment := at.compose
	switch {
	case s[0] == '`', strings.HasPrefix(s, "$("):
		return h.known(strings.Trim(s, "$()` ")+"()", at.dir)
	case s[0] == '%':
		name = strings.ToUpper(strings.Trim(s, "%"))
	case s[1] != '{':
		name = s[max(1, strings.IndexByte(s, ':')+1):]
	case !strings.HasSuffix(s, "}"):
		return unknown
	default:
		inner := s[2 : len(s)-1]
		name, rest = inner[:nameLength(inner)], inner[nameLength(inner):]
		if listed("localEnv env containerEnv", name) && len(rest) > 1 && rest[0] == ':' && nameLength(rest[1:]) > 0 {
			var fallback string
			fromEnvironment = true
			name, fallback, _ = strings.Cut(rest[1:], ":")
			rest = ""
			if fallback != "" {
				rest = "-" + fallback
			}
		}
	}
	e.names = append(e.names, name)
	value := h.known(name, at.dir)
	if fromEnvironment && !listed(dependable, name) {
		value = unknown
	}
	switch rest = strings.TrimPrefix(rest, ":"); {
	case rest == "", rest[0] == '?', rest[0] == '-' && listed(dependable, name):
		return value
	case rest[0] == '-', rest[0] == '+':
		e.defaulted = true
		return h.replace(e, rest[1:], at, depth+1)
	}
	return unknown
}

// known gives a variable's typical value, or a command's if the name ends in ().
func (h *hostView) known(name, dir string) string {
	switch name {
	case "HOME", "USERPROFILE", "HOMEPATH":
		return h.Home
	case "PWD", "pwd", "CD", "CURDIR", "localWorkspaceFolder", "pwd()", "pwd -P()", "realpath .()", "PWD()", "CURDIR()", "shell pwd()",
		"realpath $PWD()", `realpath "$PWD"()`, "readlink -f .()":
		return dir
	case "git rev-parse --show-toplevel()":
		return h.Project
	case "localWorkspaceFolderBasename":
		return path.Base(dir)
	case "containerWorkspaceFolder":
		return "/workspace"
	case "USER", "USERNAME", "LOGNAME", "whoami()", "id -un()":
		return path.Base(h.Home)
	case "devcontainerId", "containerWorkspaceFolderBasename", "COMPOSE_PROJECT_NAME":
		return "name"
	case "UID", "GID", "EUID", "id -u()", "id -g()":
		return "1000"
	case "XDG_RUNTIME_DIR":
		return "/run/user/1000"
	case "XDG_CONFIG_HOME":
		return h.Home + "/.config"
	case "XDG_DATA_HOME":
		return h.Home + "/.local/share"
	case "XDG_CACHE_HOME":
		return h.Home + "/.cache"
	case "APPDATA", "LOCALAPPDATA":
		return h.Home + "/AppData"
	case "SSH_AUTH_SOCK", "dirname $SSH_AUTH_SOCK()", "readlink -f $SSH_AUTH_SOCK()":
		return "/run/user/1000/ssh-agent.socket"
	case "WAYLAND_DISPLAY":
		return "wayland-0"
	case "XAUTHORITY":
		return h.Home + "/.Xauthority"
	case "KUBECONFIG":
		return h.Home + "/.kube/config"
	}
	return unknown
}

// decide expands a value that a verdict rests on. It adds a finding if the value is a guess or is unknown, and returns false if
// it is unknown.
func (a *auditor) decide(at origin, what, s string) (value string, ok bool) {
	e := a.expand(s, at)
	ok = !strings.Contains(e.value, unknown)
	if !ok || e.defaulted && at.dotenv {
		a.add(unresolved, at, what)
	} else if e.defaulted {
		a.add(byDefault, at, what)
	}
	return e.value, ok
}
