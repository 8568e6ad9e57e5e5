// Package audit says what a container's command line, Compose file or devcontainer.json gives away. It runs
// nothing, and reads no variable and no credential file. What it cannot read or resolve is a finding, never a pass.
//
// No finding or error holds a value that may be a credential: they name flags, keys, variables and paths,
// and even those are masked where they look like one.
package audit

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agent-room/room/internal/devcontainer"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/text"
)

const (
	maxSize     = devcontainer.MaxSize // of a file or a line
	maxFiles    = 64
	maxSettings = 2000 // words of a line, or values of a devcontainer.json
)

// A Host is where the containers would start. Its paths are absolute, as this system writes them, and hold no links.
type Host struct{ Home, Dir, Project string }

// A Request names what to audit. An empty one means the project's usual files.
type Request struct {
	Line   []string // a command's words, or one string for a shell
	Files  []string // each on its own; "-" is Stdin
	Merged []string // Compose files, each laid over the last
	Stdin  io.Reader
}

// A Report lists what was read and what was found, the serious first.
type Report struct {
	Read     []string  `json:"read"`
	Findings []Finding `json:"findings"`
}

// Serious counts the serious findings.
func (r Report) Serious() (n int) {
	for _, f := range r.Findings {
		if f.Severity == Serious {
			n++
		}
	}
	return n
}

// An auditor reads the files or the command line of one request, and collects the findings.
type auditor struct {
	hostView
	parser yamlParser
	report Report
	seen   map[Finding]bool
	files  int // the number of files read so far
}

// A hostView answers questions about the host: where a path or a variable leads, what is there, and whether that is
// dangerous. It reports no findings.
type hostView struct {
	Host // with its paths as the disk spells them
	disk
	patterns
}

func newAuditor(h Host, d disk) *auditor {
	spelled := Host{Home: d.spell(h.Home), Dir: d.spell(h.Dir), Project: d.spell(h.Project)}
	return &auditor{
		hostView: hostView{Host: spelled, disk: d, patterns: compile()},
		report:   Report{Findings: []Finding{}},
		seen:     map[Finding]bool{},
	}
}

// Audit reads all that is asked for, or fails.
func (h Host) Audit(r Request) (Report, error) { return newAuditor(h, diskOf(h)).audit(r) }

func (a *auditor) audit(r Request) (Report, error) {
	if err := a.request(r); err != nil {
		return Report{}, errors.New(a.mask(err.Error()))
	}
	slices.SortStableFunc(a.report.Findings, func(x, y Finding) int {
		return cmp.Or(cmp.Compare(x.Severity, y.Severity), cmp.Compare(x.ID, y.ID), cmp.Compare(x.Reason, y.Reason))
	})
	return a.report, nil
}

func (a *auditor) request(r Request) error {
	if len(r.Line)+len(r.Files)+len(r.Merged) == 0 {
		return a.discover()
	}
	for _, name := range r.Files {
		if err := a.file(name, r.Stdin); err != nil {
			return err
		}
	}
	if len(r.Merged) > 0 {
		var names []string
		for _, name := range r.Merged {
			names = append(names, a.absolute(name))
		}
		if err := a.compose(names...); err != nil {
			return err
		}
	}
	if len(r.Line) > 0 {
		return a.line(r.Line)
	}
	return nil
}

// discover reads the usual files of each folder from the current one up to the project's top.
func (a *auditor) discover() error {
	for dir := a.Dir; ; dir = path.Dir(dir) {
		for _, name := range append(a.present(dir, composeNames), a.devcontainers(dir)...) {
			if err := a.file(a.native(name), nil); err != nil {
				return err
			}
		}
		if dir == a.Project || dir == "/" {
			break
		}
	}
	if len(a.report.Read) == 0 {
		return fmt.Errorf("%s has no Compose file or devcontainer.json; name one, or write room audit -- docker run IMAGE", a.native(a.Project))
	}
	return nil
}

func (h *hostView) devcontainers(dir string) (found []string) {
	for _, name := range devcontainer.Find(h.native(dir)) {
		found = append(found, h.spell(name))
	}
	return found
}

// present returns the paths of those of the space-separated names that exist in dir.
func (h *hostView) present(dir, names string) (found []string) {
	for name := range strings.FieldsSeq(names) {
		if _, err := os.Lstat(h.native(path.Join(dir, name))); err == nil {
			found = append(found, path.Join(dir, name))
		}
	}
	return found
}

// file audits one Compose file or devcontainer.json. The name "-" means stdin.
func (a *auditor) file(name string, stdin io.Reader) error {
	var content string
	var err error
	if name == "-" {
		name = path.Join(a.Dir, "(standard input)")
		if content, err = text.Read(stdin, maxSize); err != nil {
			return fmt.Errorf("cannot read standard input: %w; audit a smaller part", err)
		}
		a.noteRead(a.show(name))
	} else {
		name = a.absolute(name)
		if content, err = a.read(name); err != nil {
			return err
		}
	}
	// Compose takes JSON too, so only the keys tell the two apart.
	config, err := devcontainer.Parse(content)
	switch named := strings.Contains(path.Base(name), "devcontainer.json"); {
	case err == nil && (named || config.Image.Line+config.Dockerfile.Line+len(config.ComposeFiles)+len(config.RunArgs)+len(config.Mounts) > 0):
		return a.devcontainer(name, config)
	case err != nil && (named || listed(".json .jsonc", path.Ext(name))):
		return fmt.Errorf("%s:%w", a.show(name), err)
	}
	return a.composeContent(name, content)
}

// An unreadable is a file that could not be opened, as opposed to one that is malformed.
type unreadable struct{ name, cause string }

func (e *unreadable) Error() string {
	return fmt.Sprintf("cannot read %s: %s; name a Compose file or a devcontainer.json, or put a command line after --", e.name, e.cause)
}

func (a *auditor) read(name string) (string, error) {
	a.files++
	if a.files > maxFiles {
		return "", fmt.Errorf("there are over %d files to read, or they include each other; audit fewer at a time", maxFiles)
	}
	content, err := a.open(name)
	if pathError, ok := errors.AsType[*os.PathError](err); ok {
		err = pathError.Err
	}
	if err != nil {
		return "", &unreadable{a.show(name), err.Error()}
	}
	a.noteRead(a.show(name))
	return content, nil
}

// open reads a regular file, and refuses one that may hold credentials.
func (h *hostView) open(name string) (string, error) {
	resolved, err := h.follow(name)
	if err != nil {
		return "", err
	}
	if info, err := h.stat(resolved); err != nil {
		return "", err
	} else if !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file")
	}
	if h.isCredential(name) || h.isCredential(resolved) || hostpath.Within(resolved, "/proc") {
		return "", errors.New("it may hold credentials")
	}
	f, err := os.OpenFile(h.native(resolved), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return text.Read(f, maxSize)
}

func (a *auditor) noteRead(what string) {
	if !slices.Contains(a.report.Read, what) {
		a.report.Read = append(a.report.Read, what)
	}
}

// show gives a file's name as the user would type it.
func (h *hostView) show(name string) string {
	if short, err := filepath.Rel(h.Dir, name); err == nil && hostpath.Within(name, h.Project) {
		return h.mask(short)
	}
	return h.mask(cmp.Or(h.native(name), name))
}

// absolute makes a file name that the user has typed absolute.
func (h *hostView) absolute(name string) string {
	name = h.spell(name)
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(h.Dir, name)
}

// listed looks a word up in a table. Tables are constant strings, so that they cost nothing when room starts.
func listed(table, word string) bool {
	for entry := range strings.FieldsSeq(table) {
		if entry == word {
			return true
		}
	}
	return false
}
