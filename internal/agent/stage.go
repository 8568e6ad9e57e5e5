package agent

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/dotfile"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/statefile"
)

// A root is a file or folder of the host of which the room sees a read-only copy. A mount of the original would also show what is
// kept in it, such as a repository's credentials or a socket, and all that is put there later.
type root struct {
	Source, Target string
	Kind           rootKind
}

// A rootKind says why a root is wanted, and so how it is screened.
type rootKind int

const (
	instructions    rootKind = iota // listed by the preset
	eachInstruction                 // the same, but the folder itself stays writable
	scripts                         // listed by the preset, and searched for credentials
	namedDocument                   // the whole value of a setting or a flag
	namedInCommand                  // a word of a command in a setting
	imported                        // by an instruction
)

// isSearched reports whether each file is searched for a credential.
func (k rootKind) isSearched() bool { return k == scripts || k.isNamed() }

func (k rootKind) isNamed() bool { return k == namedDocument || k == namedInCommand || k == imported }

// listedRoots returns those that the preset lists, whether or not they exist.
func (s Setup) listedRoots() []root {
	var roots []root
	for _, listed := range s.agent.Instructions {
		kind := instructions
		if folder, each := strings.CutSuffix(listed, "/*"); each {
			listed, kind = folder, eachInstruction
		}
		listed = path.Clean(listed)
		roots = append(roots, root{s.agent.onHost(listed), s.inRoom(listed), kind})
	}
	for _, listed := range s.agent.Bring.Scripts {
		roots = append(roots, root{s.onHost(listed), s.inRoom(listed), scripts})
	}
	for _, listed := range slices.Sorted(maps.Keys(s.agent.Bring.Managed)) {
		roots = append(roots, root{s.onHost(listed), s.inRoom(s.agent.Bring.Managed[listed]), scripts})
	}
	return roots
}

// onHost gives the host's path of a place that is written from ~/ or /.
func (s Setup) onHost(place string) string {
	if filepath.IsAbs(place) {
		return place
	}
	return s.agent.onHost(place)
}

// A stagedRoot is the outcome of copying a root. It holds for as long as stat says the same of all that was looked at.
type stagedRoot struct {
	Root    root
	Targets []string // to mount
	Omitted []omittedFile
	Watched []string // each without Root.Source in front
	Stamp   []byte   // of Watched; nil if one of them was too fresh to tell a later change
}

// A stageIndex describes one agent's folder in StagingDir. That folder is laid out as the room's file system is.
type stageIndex struct {
	Format int                   `json:"format"`
	Terms  string                // all else on which the copies depend
	Roots  map[string]stagedRoot // by target
}

// screening changes with the rules for what is copied, so that no copy outlives those by which it was made.
const screening = "2"

var indexSchema = statefile.Schema[stageIndex]{Format: 1}

// A stager keeps the copies for one agent up to date.
type stager struct {
	Setup
	Furnishing
	folder     string
	copies     *safefs.Dir
	forbids    func(path string) string
	last, next stageIndex

	mounts  []boundary.Mount
	omitted []omittedFile
}

// openStager opens an agent's copies, and discards them if they were made on other terms.
func (s Setup) openStager(f Furnishing, forbids func(string) string) (*stager, error) {
	st := &stager{Setup: s, Furnishing: f, folder: filepath.Join(f.Folder, StagingDir, s.agent.Name), forbids: forbids}
	err := os.MkdirAll(st.folder, 0o700)
	if err == nil {
		st.copies, err = safefs.Open(st.folder)
	}
	if err != nil {
		return nil, err
	}
	// The copies are not flushed, so they count for nothing after a boot.
	terms := fmt.Sprintf("%q", [][]string{{screening, safefs.Mounting(st.copies), s.run.Project}, s.run.Writable.Folders(), f.Private, s.agent.loginFiles(), s.agent.Bring.Dotfiles})
	st.next = stageIndex{Format: indexSchema.Format, Terms: terms, Roots: map[string]stagedRoot{}}
	if last, err := indexSchema.Read(st.indexFile()); err == nil && last.Terms == terms {
		st.last = last
		return st, nil
	}
	names, err := st.copies.Names()
	for _, name := range names {
		err = errors.Join(err, st.copies.RemoveAll(name))
	}
	if err != nil {
		st.copies.Close()
		return nil, err
	}
	return st, nil
}

func (st *stager) indexFile() string { return st.folder + ".json" }

// stageAll copies what the preset lists, what the settings name and what the instructions import.
func (st *stager) stageAll(own ownSettings) error {
	for _, r := range slices.Concat(st.listedRoots(), own.named) {
		if err := st.stage(r); err != nil {
			return err
		}
	}
	for _, listed := range st.agent.Bring.Imports {
		if err := st.stageImports(st.onHost(listed), st.inRoom(listed), 0, map[string]bool{}); err != nil {
			return err
		}
	}
	for _, file := range own.managed {
		if err := st.stageManaged(file); err != nil {
			return err
		}
	}
	return st.finish()
}

// stage has the room see one root.
func (st *stager) stage(r root) error {
	_, done := st.next.Roots[r.Target]
	if done || !st.isWanted(r) {
		return nil
	}
	staged, known := st.last.Roots[r.Target]
	if !known || staged.Root != r || !staged.isCurrent() {
		if err := st.discard(r.Target); err != nil {
			return err
		}
		staged = st.newCopier().copyRoot(r)
	}
	st.next.Roots[r.Target] = staged
	st.omitted = append(st.omitted, staged.Omitted...)
	for _, target := range staged.Targets {
		st.mount(target, r.Kind.isSearched())
	}
	return nil
}

// isWanted reports whether a root exists, and the room would not have it anyway.
func (st *stager) isWanted(r root) bool {
	if _, err := os.Stat(r.Source); safefs.Absent(err) {
		return false
	}
	if !r.Kind.isNamed() {
		return true
	}
	isKernels := hostpath.WithinAny(r.Target, []string{"/dev", "/proc", "/sys"})
	_, mounted := boundary.TopMount(st.Mounts, r.Target)
	mounted = mounted || st.overlapsCopy(r.Target)
	return !mounted && !isKernels && !boundary.InSystem(r.Target) && !hostpath.Within(r.Target, st.run.Project)
}

// overlapsCopy reports whether this start has staged something at, above or below a path.
func (st *stager) overlapsCopy(path string) bool {
	for target, staged := range st.next.Roots {
		if (len(staged.Targets) > 0 || !staged.Root.Kind.isNamed()) && hostpath.Overlap(path, target) {
			return true
		}
	}
	return false
}

// discard removes a copy and any that overlap it. The index goes first, so that a start that is killed leaves none that is wrong.
func (st *stager) discard(target string) error {
	if err := os.Remove(st.indexFile()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	maps.DeleteFunc(st.last.Roots, func(other string, _ stagedRoot) bool { return hostpath.Overlap(other, target) })
	if err := st.copies.RemoveAll(target[1:]); !safefs.Absent(err) {
		return err
	}
	return nil
}

// mount shows a copy in the room, unless the run has something else there. What may be a guard does not yield to the room's own.
func (st *stager) mount(target string, mayGuard bool) {
	name, inHome := strings.CutPrefix(target, st.run.Home+"/")
	switch {
	case slices.ContainsFunc(st.Mounts, func(other boundary.Mount) bool { return hostpath.Overlap(target, other.Target) }):
	case hostpath.Within(target, st.run.Project), inHome && !st.canMount(target, name) && (!mayGuard || !st.makeWay(target, name)):
		st.omitted = append(st.omitted, omittedFile{Target: target, Reason: "the room has something else in its place", Loud: mayGuard})
	case !inHome && st.NoMounts:
		st.omitted = append(st.omitted, omittedFile{Target: target, Reason: "this boundary can show no copy outside the home folder", Loud: true})
	default:
		st.mounts = append(st.mounts, boundary.Mount{Source: st.folder + target, Target: target})
	}
}

// canMount reports whether the room has left no link, and nothing of the other kind, at a name in its home.
func (st *stager) canMount(target, name string) bool {
	source, _ := st.copies.Stat(target[1:])
	point, err := st.Home.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return st.Home.MkdirAll(filepath.Dir(name)) == nil
	}
	return err == nil && point.Mode.Type() == source.Mode.Type()
}

// makeWay sets aside what the room has left in the way of a copy, and reports whether that can now be mounted.
func (st *stager) makeWay(target, name string) bool {
	aside, err := setAside(st.Home, name)
	if err != nil {
		return false
	}
	st.omitted = append(st.omitted, omittedFile{Target: st.inRoom("~/" + strings.TrimSuffix(aside, ".old")), Reason: "the room's own was in the way of yours; it is now ~/" + aside})
	return st.canMount(target, name)
}

// stageImports stages what the copy of a Markdown file imports, or those of all in a folder.
func (st *stager) stageImports(source, target string, depth int, seen map[string]bool) error {
	if seen[target] || depth >= maxImportDepth || !st.overlapsCopy(target) {
		return nil
	}
	seen[target] = true
	content, err := st.copies.ReadFile(target[1:], maxSearched)
	if err != nil && depth == 0 {
		entries, _ := st.copies.Glance(target[1:]) // it has none unless it is a folder
		for _, entry := range entries {
			if err := st.stageImports(filepath.Join(source, entry.Name), filepath.Join(target, entry.Name), 0, seen); err != nil {
				return err
			}
		}
	}
	imports := st.importsIn(content, source, target)
	if len(imports) > 0 && st.forbids(source) != "" { // a writable mount may lie deep in a folder that was copied
		return nil
	}
	for _, r := range imports {
		if err := st.stage(r); err != nil {
			return err
		}
		if err := st.stageImports(r.Source, r.Target, depth+1, seen); err != nil {
			return err
		}
	}
	return nil
}

// stageManaged shows the room the screened copy of an organisation's settings.
func (st *stager) stageManaged(file managedFile) error {
	if st.NoMounts && file.whole {
		st.mounts = append(st.mounts, boundary.Mount{Source: hostpath.Real(file.source), Target: hostpath.Real(file.source)})
		return nil
	}
	data, err := dotfile.FormatOf(file.target).Encode(file.values)
	if err != nil {
		return err
	}
	if err := st.copies.WriteFile(file.target[1:], data); err != nil {
		return err
	}
	st.next.Roots[file.target] = stagedRoot{Root: root{Source: file.source, Target: file.target}}
	st.mount(file.target, true)
	return nil
}

// finish removes the copies that are no longer wanted, and saves the index.
func (st *stager) finish() error {
	for target := range st.last.Roots {
		if _, wanted := st.next.Roots[target]; wanted || st.overlapsCopy(target) {
			continue
		}
		if err := st.discard(target); err != nil {
			return err
		}
		name, inHome := strings.CutPrefix(target, st.run.Home+"/")
		if point, err := st.Home.Stat(name); inHome && err == nil && point.Mode.IsRegular() && point.Size == 0 {
			_ = st.Home.Remove(name) // the agent would take the mount point for a damaged file
		}
	}
	if reflect.DeepEqual(st.last, st.next) && exists(st.indexFile()) {
		return nil
	}
	data, err := indexSchema.Encode(st.next)
	if err != nil {
		return err
	}
	return statefile.WriteCache(st.indexFile(), data, 0o600)
}

// isCurrent reports whether a new copy would be the same.
func (s stagedRoot) isCurrent() bool {
	if s.Stamp == nil {
		return false
	}
	now := stamper{top: s.Root.Source}
	for _, rest := range s.Watched {
		now.watch(s.Root.Source + rest)
	}
	return slices.Equal(now.stamp(), s.Stamp)
}

// A stamper sums up what stat says of some files. A folder's times change with its list of names.
type stamper struct {
	top     string // all the files are at or below it
	watched []string
	stats   []byte
	fresh   bool
}

func (s *stamper) watch(path string) {
	var st unix.Stat_t
	_ = unix.Stat(path, &st) // what is missing has zeros
	for _, number := range []int64{int64(st.Ino), st.Size, st.Mtim.Nano(), st.Ctim.Nano()} {
		s.stats = binary.LittleEndian.AppendUint64(s.stats, uint64(number))
	}
	s.watched = append(s.watched, strings.TrimPrefix(path, s.top))
	s.fresh = s.fresh || !safefs.Info{Mtime: st.Ctim.Nano()}.Settled()
}

// stamp returns nil if a file could change again with no trace.
func (s *stamper) stamp() []byte {
	if s.fresh {
		return nil
	}
	sum := sha256.Sum256(s.stats)
	return sum[:]
}

// forbidder returns a function that says why a path of the host must stay out of the room, or returns "".
func (s Setup) forbidder(f Furnishing) func(path string) string {
	private := slices.Concat(f.Private, []string{config.Dir(s.run.Home)}, s.agent.loginFiles())
	for i := range private {
		private[i] = hostpath.Real(private[i])
	}
	home := hostpath.Real(s.run.Home)
	return func(path string) string {
		resolved := hostpath.Real(path)
		switch {
		case s.run.Writable.Changeable(path):
			return "it is in the project, or a room could have changed it"
		case hostpath.Within(home, resolved) || hostpath.Within(s.run.Project, resolved):
			return "it holds your home folder or the project"
		case f.LooksSecret(nil, resolved[1:], true),
			slices.ContainsFunc(private, func(file string) bool { return hostpath.Overlap(file, resolved) }):
			return "it would show a credential or room's own files"
		}
		return ""
	}
}
