// Package workspace gives a room its view of a project, and brings the room's changes back.
//
// A manifest records each file as it was when project and room last agreed on it. That is the merge
// base: Sync carries the project's edits in, and Apply the room's edits out. The modes differ only in
// how the room's tree and the manifest get filled, so review, apply and snapshots are written once.
//
// The room's tree is hostile. It is touched only through safefs, and host git never runs on it.
package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/update"
	"github.com/agent-room/room/internal/workspace/mode"
)

// Names in a workspace's folder.
const (
	treeDir      = "tree"     // the room's files
	lowerDir     = "lower"    // a layer below them: lent folders in a copy, masks in an overlay
	objectsDir   = "objects"  // all of the project's git objects, for host git alone: see shownDir
	lfsDir       = "lfs"      // and those of Git LFS
	historyDir   = "history"  // repositories of ours that hold the room's commits, checked
	baseDir      = "base"     // contents, by hash
	bulksDir     = "bulks"    // the listings of ignored folders
	replacedDir  = "replaced" // the user's uncommitted files that recent applies replaced
	mountsDir    = "mounts"   // what this run's mounts need
	scratchDir   = "scratch"
	manifestFile = "manifest"
	journalFile  = "journal"
)

// A Config says which workspace to open, and lends it what only a room has.
type Config struct {
	Project      Project
	Dir, Name    string // the room's folder and name
	Mode         mode.Name
	Running      bool
	OnCopies     bool     // a run has copies of the files, as in a machine or a pod
	MachineInUse bool     // the run has the machine's disk
	Memory       *Memory  // if any
	JustRan      bool     // the caller has seen the last run end
	Policy       []string // the files and folders that room reads its own configuration from
	Places       []Place  // where else than in the project the room's files last, the innermost first
	// DiskMayBeFull opens it even if there is no space to finish what an earlier command left.
	DiskMayBeFull bool
	// Swept is told when a direct run has left no .git of its own in the project.
	Swept func()
	// Command spells out, for messages, a command of room's that acts on this room.
	Command func(words ...string) string
	// Inside runs a job behind a boundary of its own, with no network.
	Inside func(context.Context, Job) error
	// Update makes edits in the project as the running room has it, from inside, and returns once the room's tree has them.
	Update func(context.Context, []update.Edit) error
	// Progress, if set, is told how far a long step has come. Calls may be concurrent.
	Progress func(what string, done, total int)
}

// A Job is a command that has to read the room's files.
type Job struct {
	Args, Env []string
	Mounts    []Mount
	Stdin     io.Reader
	Stdout    io.Writer
}

// A Workspace is open for one operation. The caller keeps two from being open at once.
type Workspace struct {
	config                   Config
	mode                     Mode
	traits                   mode.Traits
	project                  Project
	dir                      string
	host, state, tree, lower *safefs.Dir
	fresh                    bool     // it has never been synced
	including                includes // those of the sync that is going on, or else of the last
	learned                  bool     // looking at the room has added to the manifest
	movingMachine            bool     // a snapshot need not copy its disk
	notRefilled              []string
	opened                   time.Time
	awaitFlushes             func() error // those of a new room, which go on beside its first sync
	manifest

	journal struct {
		sync.Mutex
		intents int
	}
}

// modeTable is the one place that leads from a mode's name to its code.
var modeTable = map[mode.Name]func(*Workspace) Mode{
	mode.Copy:    newCopyMode,
	mode.Overlay: newOverlayMode,
	mode.Direct:  newDirectMode,
}

// newMode returns the named Mode for w. A name that is not known gives a copy, to match its traits.
func newMode(name mode.Name, w *Workspace) Mode {
	if build, ok := modeTable[name]; ok {
		return build(w)
	}
	return newCopyMode(w)
}

// Open opens a workspace, and finishes or clears what a killed command left. If there is none it starts
// empty, and Sync fills it.
func Open(ctx context.Context, c Config) (_ *Workspace, err error) {
	w := &Workspace{config: c, project: c.Project, dir: c.Dir, opened: time.Now(), awaitFlushes: func() error { return nil }}
	w.traits = c.Mode.Traits()
	w.mode = newMode(c.Mode, w)
	defer func() {
		if err != nil {
			w.Close()
		}
	}()
	if w.host, err = safefs.Open(c.Project.Root); err != nil {
		return nil, err
	}
	if w.state, err = safefs.Open(c.Dir); err != nil {
		return nil, err
	}
	w.state.RemoveUnfinished()
	if err := w.load(); err != nil {
		return nil, err
	}
	w.including = w.Include
	if w.Unswept() && w.Git.Head == "" { // a .git there now may be the room's doing
		w.project = Project{Root: c.Project.Root}
	}
	if w.tree, err = w.state.Sub(treeDir); err != nil {
		return nil, fmt.Errorf("%w; if the room took its own access away, give it back with chmod u+rwx", err)
	}
	if w.lower, err = w.sub(lowerDir); err != nil {
		return nil, err
	}
	for _, finish := range []func(context.Context) error{w.refill, w.replayJournal, w.finishSwap, w.repairAfterPowerCut, w.recoverMove, w.freezeLinked, w.clearLitter, w.finishRestore} {
		if err := finish(ctx); err != nil && (!c.DiskMayBeFull || !IsFull(err)) {
			return nil, err
		}
	}
	return w, nil
}

// Close releases the workspace.
func (w *Workspace) Close() {
	_ = w.awaitFlushes() // only a failed sync has any left
	for _, d := range []*safefs.Dir{w.host, w.state, w.tree, w.lower} {
		if d != nil {
			d.Close()
		}
	}
}

// Tree is the folder that holds the room's files.
func Tree(dir string) string { return filepath.Join(dir, treeDir) }

func (w *Workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w *Workspace) command(words ...string) string { return w.config.Command(words...) }

// view is the project as the room sees it, except that an overlay's shows hidden files too.
func (w *Workspace) view() safefs.Reader {
	if below := w.mode.Below(); below != nil {
		return safefs.Union{Upper: w.tree, Lower: below}
	}
	return w.tree
}

// layered reports whether the tree is the upper layer of an overlay.
func (w *Workspace) layered() bool { return w.mode.Below() != nil }

// own is the part of the view that is kept in the room's state.
func (w *Workspace) own() safefs.Reader {
	if len(w.Lent) > 0 {
		return w.layers()
	}
	return w.tree
}

// layers is the tree over what is lent.
func (w *Workspace) layers() safefs.Union { return safefs.Union{Upper: w.tree, Lower: w.lower} }

// viewLayers is the tree over the project.
func (w *Workspace) viewLayers() safefs.Union { return safefs.Union{Upper: w.tree, Lower: w.host} }

func (w *Workspace) inTree(name string) bool {
	_, err := w.tree.Stat(name)
	return err == nil
}

func (w *Workspace) hasFile(name string) bool {
	info, err := w.tree.Stat(name)
	return err == nil && kindOf(info.Mode).isFile()
}

// sub opens a folder of the state, making it if need be.
func (w *Workspace) sub(name string) (*safefs.Dir, error) {
	if err := w.state.MkdirAll(name); err != nil {
		return nil, err
	}
	return w.state.Sub(name)
}

// emptied opens a folder of the state with nothing in it.
func (w *Workspace) emptied(name string) (*safefs.Dir, error) {
	if err := w.state.RemoveAll(name); err != nil {
		return nil, err
	}
	return w.sub(name)
}

// scratch gives an empty folder on the tree's filesystem, out of the room's sight. There is one at a time.
func (w *Workspace) scratch() (dir *safefs.Dir, done func(), err error) {
	if err := w.markUnflushed(copiesMark); err != nil { // what is made here goes on into the tree
		return nil, nil, err
	}
	if dir, err = w.emptied(scratchDir); err != nil {
		return nil, nil, err
	}
	return dir, func() {
		dir.Close()
		_ = w.state.RemoveAll(scratchDir) // or the next user does
	}, nil
}

// lazyScratch is scratch for a caller that may not need it.
func (w *Workspace) lazyScratch() (get func() (*safefs.Dir, error), done func()) {
	cleanUp := func() {}
	return sync.OnceValues(func() (*safefs.Dir, error) {
		dir, done, err := w.scratch()
		if err == nil {
			cleanUp = done
		}
		return dir, err
	}), func() { cleanUp() }
}

// A Finding is a refusal that protects the user's work, as opposed to a failure.
type Finding struct{ error }

// Findingf makes a Finding.
func Findingf(format string, args ...any) error { return Finding{fmt.Errorf(format, args...)} }

func (w *Workspace) refuseRunning() error {
	if w.config.Running {
		return Finding{errors.New(w.config.Name + " is running; end its command first")}
	}
	return nil
}

// EndRun does what must be done once a run is over, even if nobody asks for its changes.
func (w *Workspace) EndRun(ctx context.Context) (err error) {
	if w.Unswept() {
		_, err = w.Changes(ctx)
	}
	return err
}
