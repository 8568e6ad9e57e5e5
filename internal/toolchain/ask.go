package toolchain

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/policy"
)

// An Answer is where the user's tools download from, and what makes a room's tools do the same.
type Answer struct {
	Registries []string          `json:"registries"` // URLs
	Settings   []Setting         `json:"settings,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
	Show       []string          `json:"show,omitempty"`     // public keys of the host
	Stripped   bool              `json:"stripped,omitempty"` // an address had a credential in it
	Forges     []string          `json:"forges,omitempty"`   // registries whose SSH remotes the room's git reaches over HTTPS
	Tokens     []TokenAddress    `json:"-"`                  // for the gate alone; all else has their placeholders
}

// errUnknown is the cause when the user has no tool to ask, or none whose answer a room could not have chosen.
var errUnknown = errors.New("its registries are not known")

func changeableError(path string) error {
	return fmt.Errorf("%w, since a room can change %s; name the registry in a rule of its own", errUnknown, path)
}

// A source is how one ecosystem's registries are found.
type source struct {
	programs string // the first on PATH is asked
	vars     string // prefixes of the variables that bear on the answer, in any case
	files    string // and the files that do
	ask      func(*question, context.Context) error
}

var sources = map[string]source{
	"go":     {"go", "GOPROXY GOSUMDB GOPRIVATE GONO GOENV GOROOT", "$GOENV $XDG_CONFIG_HOME/go/env", (*question).askGo},
	"npm":    {"npm", "NPM_CONFIG_", "$NPM_CONFIG_USERCONFIG $npm_config_userconfig $NPM_CONFIG_GLOBALCONFIG ~/.npmrc /etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc", (*question).askNpm},
	"pypi":   {"pip3 pip", "PIP_ UV_", "$PIP_CONFIG_FILE $XDG_CONFIG_HOME/pip/pip.conf ~/.pip/pip.conf /etc/pip.conf /etc/xdg/pip/pip.conf " + uvFiles, (*question).askPython},
	"cargo":  {"", "CARGO_HOME CARGO_REGISTRIES_", cargoFiles, (*question).askCargo},
	"maven":  {"mvn", "MAVEN_HOME M2_HOME", "~/.m2/settings.xml /etc/maven/settings.xml", (*question).askMaven},
	"apt":    {"apt-config", "APT_CONFIG", "$APT_CONFIG /etc/apt/sources.list /etc/apt/sources.list.d", (*question).askApt},
	"github": {"", "GH_HOST", "", (*question).askGitHub},
}

// A question asks the user's tools for one ecosystem's registries.
type question struct {
	host      Host // with nothing in its environment that leads into the project
	source    source
	ecosystem policy.Ecosystem
	program   string // "" if none is installed
	answer    Answer
	tokens    []string // the segments of paths that have got a placeholder
	dropped   bool     // an address, since a password could not be told from it
}

// newQuestion prepares a question. It starts no program.
func newQuestion(h Host, ecosystem string) (*question, error) {
	e, err := policy.LoadEcosystem(ecosystem)
	if err != nil {
		return nil, err
	}
	q := &question{host: h.outsideProject(), source: sources[ecosystem], ecosystem: e}
	for name := range strings.FieldsSeq(q.source.programs) {
		for _, dir := range filepath.SplitList(q.host.getenv("PATH")) {
			if file, err := exec.LookPath(filepath.Join(dir, name)); err == nil && q.program == "" && !h.Writable.Changeable(file) {
				q.program = file
			}
		}
	}
	return q, nil
}

// outsideProject drops what would have a tool run or read something of the project's.
func (h Host) outsideProject() Host {
	changeable := func(word string) bool { return filepath.IsAbs(word) && h.Writable.Changeable(word) }
	inScript := h.getenv("npm_lifecycle_event") != "" // the project's .npmrc is then in the environment
	var env []string
	for _, variable := range h.Env {
		name, value, _ := strings.Cut(variable, "=")
		if name == "PATH" {
			dirs := slices.DeleteFunc(filepath.SplitList(value), func(dir string) bool { return !filepath.IsAbs(dir) || h.Writable.Changeable(dir) })
			env = append(env, "PATH="+strings.Join(dirs, ":"))
			continue
		}
		words := strings.FieldsFunc(strings.ReplaceAll(value, "file://", ""), func(r rune) bool { return strings.ContainsRune(`:= "'`, r) })
		if fromScript := inScript && strings.HasPrefix(name, "npm_"); !fromScript && !changeable(value) && !slices.ContainsFunc(words, changeable) {
			env = append(env, variable)
		}
	}
	h.Env = env
	return h
}

// macSettings is where Go and pip keep theirs on macOS, in the home folder or at the root.
const macSettings = "/Library/Application Support/"

func (q *question) files() (paths []string) {
	for name := range strings.FieldsSeq(q.source.files) {
		if path := q.host.expand(name); path != "" {
			paths = append(append(paths, path), glob(path, "*")...)
		}
		if rest, ok := strings.CutPrefix(name, "$XDG_CONFIG_HOME/"); ok && runtime.GOOS == "darwin" {
			paths = append(paths, q.host.Home+macSettings+rest, macSettings+rest)
		}
	}
	return paths
}

// key returns a digest that changes when the tool, its settings or its variables do. It is an error if a room could have changed those.
func (q *question) key() (string, error) {
	hash := sha256.New()
	fmt.Fprintln(hash, "without tokens", q.host.Home) // an earlier release's answer may hold one
	for _, variable := range slices.Sorted(slices.Values(q.host.Env)) {
		if name, _, _ := strings.Cut(variable, "="); q.bearsOn(name) {
			fmt.Fprintf(hash, "%q\n", variable)
		}
	}
	for _, path := range append(q.files(), q.program) {
		info, err := os.Stat(path)
		if err != nil {
			continue
		} else if q.host.Writable.Changeable(path) {
			return "", changeableError(path)
		}
		fmt.Fprintln(hash, path, info.Size(), info.ModTime().UnixNano())
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

// ask asks the user's tool, or reads its settings if it has no way to be asked.
func (q *question) ask(ctx context.Context) (Answer, error) {
	if _, err := q.key(); err != nil {
		return Answer{}, err
	}
	if q.program == "" && q.ecosystem.Default == "" {
		return Answer{}, fmt.Errorf("%w, since %s is not on PATH outside the project; install it, or name the registry in a rule of its own", errUnknown, q.source.programs)
	}
	q.answer = Answer{Registries: []string{}}
	if err := q.source.ask(q, ctx); err != nil {
		return Answer{}, err
	}
	if q.dropped && slices.Contains(q.answer.Registries, q.ecosystem.Default) { // private names would be looked up in public
		return Answer{}, errors.New("a registry's address has an @ that may end a password; write / and # in a password as %2F and %23, and an @ in a path as %40")
	}
	return q.answer, nil
}

// run starts the tool in the root folder, where it finds no project's settings.
func (q *question) run(ctx context.Context, env []string, args ...string) ([]byte, error) {
	const patience = 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, q.program, args...)
	cmd.Dir = "/"
	cmd.Env = slices.Concat(q.toolEnv(), env, []string{"PWD=/"})
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil { // what it printed may quote a password
		return nil, q.failed(args, err)
	}
	return bytes.TrimSpace(out), nil
}

// toolEnv is what any program of the host gets, with the variables that bear on the answer or that the tool's settings name.
func (q *question) toolEnv() []string {
	var named []string
	for _, path := range append(q.files(), filepath.Join(q.program, "../../etc/npmrc")) {
		content, _ := q.host.read(path) // the tool reports what it cannot read
		named = append(named, content)
	}
	for _, variable := range q.host.Env {
		if name, _, _ := strings.Cut(variable, "="); q.bearsOn(name) {
			named = append(named, name)
		}
	}
	return q.host.Writable.Allowed(q.host.Env, named...)
}

func (q *question) bearsOn(variable string) bool {
	return slices.ContainsFunc(strings.Fields(q.source.vars), func(prefix string) bool { return strings.HasPrefix(strings.ToUpper(variable), prefix) })
}

func (q *question) failed(args []string, err error) error {
	return fmt.Errorf("%s %s failed in /: %w; run it there to see why, or name the registry in a rule of its own", q.program, strings.Join(args[:2], " "), err)
}

// add takes a registry's address, and gives it back without a password, a query or a token. It gives "" for one that is not on
// the web, such as a folder.
func (q *question) add(address string) string {
	u, err := url.Parse(strings.TrimSpace(address))
	if strings.Contains(address, "@") && (err != nil || mayHidePassword(u)) {
		q.answer.Stripped = true
		q.dropped = true
		return ""
	}
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" {
		return ""
	}
	q.answer.Stripped = q.answer.Stripped || u.User != nil || u.RawQuery != ""
	clean := q.withoutTokens(u.Scheme+"://"+u.Host, strings.ReplaceAll(u.EscapedPath(), "*", "%2A"))
	if !slices.Contains(q.answer.Registries, clean) {
		q.answer.Registries = append(q.answer.Registries, clean)
	}
	return clean
}

// mayHidePassword is for one with a / or # in it, which makes the rest look like a path or fragment. An npm scope's @
// follows a slash, and no host follows that of a view such as feed@Release.
func mayHidePassword(u *url.URL) bool {
	_, after, inPath := strings.Cut(strings.ReplaceAll(u.Path, "/@", "/"), "@")
	host, _, _ := strings.Cut(after, "/")
	return strings.Contains(u.Fragment, "@") || inPath && (u.Port() != "" || !strings.Contains(u.Host, ".") || strings.ContainsAny(host, ".:@"))
}
