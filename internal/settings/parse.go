package settings

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/text"
)

// asWritten is the parser of a name that only its user can judge.
func asWritten(r raw) (string, error) { return r.Text, nil }

// checked returns the parser of a name that has to pass a check.
func checked(check func(string) error) func(raw) (string, error) {
	return func(r raw) (string, error) { return r.Text, check(r.Text) }
}

// checkedInFiles returns the parser of a name that a boundary checks for itself. A file's is checked here as well, while its
// line is known. A flag's is not, so that a boundary that does not take the flag at all says that first.
func checkedInFiles(check func(string) error) func(raw) (string, error) {
	return func(r raw) (string, error) {
		if r.Origin == FromFlag {
			return r.Text, nil
		}
		return r.Text, check(r.Text)
	}
}

// bad returns the error for a value that is not of the form that want describes.
func (r raw) bad(want string) error {
	return fmt.Errorf("bad --%s %.80q: write %s", r.row.flag, r.Text, want)
}

func parseSwitch(r raw) (bool, error) {
	on, err := strconv.ParseBool(r.Text)
	if err != nil {
		return false, r.bad("true or false")
	}
	return on, nil
}

// parseVariable reads VAR=VALUE, or VAR for the host's value.
func parseVariable(r raw) (map[string]string, error) {
	name, value, assigned := strings.Cut(r.Text, "=")
	if r.Origin != FromFlag && (!policy.ValidVar(name) || strings.ContainsRune(value, 0)) {
		return nil, malformed{fmt.Errorf("%.80q cannot be set; write VAR=VALUE, with letters, digits and underscores in VAR and no NUL in VALUE", text.Variable(name))}
	}
	if !policy.ValidVar(name) {
		return nil, fmt.Errorf("bad --env %q: write VAR or VAR=VALUE, with letters, digits and underscores in VAR", text.Variable(name))
	}
	if assigned {
		return map[string]string{name: value}, nil
	}
	value, isSet := r.in.LookupEnv(name)
	if !isSet {
		return nil, fmt.Errorf("--env %s: the variable is not set; export it, or write --env %[1]s=VALUE", text.Variable(name))
	}
	return map[string]string{name: value}, nil
}

// isHostVariable reports whether a value of env passes on a variable of the host.
func isHostVariable(v Value) bool { return !strings.Contains(v.Text, "=") }

// exceptHostVariable keeps a project from the host's variables, any of which may hold a key.
func exceptHostVariable(r raw) string {
	if isHostVariable(r.Value) {
		return "only your own file and --env pass a variable of the host"
	}
	return ""
}

func unsetVariable(in Input, _ Settings, v Value) string {
	if _, isSet := in.LookupEnv(v.Text); isHostVariable(v) && !isSet {
		return "the variable is not set"
	}
	return ""
}
