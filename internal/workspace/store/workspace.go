package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/update"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/mode"
	"github.com/agent-room/room/internal/workspace/scan"
)

// Names in a workspace's folder.
const (
	TreeDir        = "tree"     // the room's files
	LowerDir       = "lower"    // a layer below them: lent folders in a copy, masks in an overlay
	ObjectsDir     = "objects"  // all of the project's git objects, for host git alone: see shownDir
	LFSDir         = "lfs"      // and those of Git LFS
	HistoryDir     = "history"  // repositories of ours that hold the room's commits, checked
	ContentsDir    = "base"     // contents, by hash
	DepListingsDir = "bulks"    // the listings of ignored folders
	ReplacedDir    = "replaced" // the user's uncommitted files that recent applies replaced
	MountsDir      = "mounts"   // what this run's mounts need
	ScratchDir     = "scratch"
	ManifestFile   = "manifest"
	journalFile    = "journal"
)

// A Config says which workspace to open, and lends it what only a room has.
type Config struct {
	Project       git.Project
	Dir, Name     string // the room's folder and name
	Mode          mode.Name
	Running       bool
	OnCopies      bool           // a run has copies of the files, as in a machine or a pod
	MachineInUse  bool           // the run has the machine's disk
	ManifestCache *ManifestCache // if any
	JustRan       bool           // the caller has seen the last run end
	Policy        []string       // the files and folders that room reads its own configuration from
	Places        []Place        // where else than in the project the room's files last, the innermost first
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
	Mounts    []boundary.Mount
	Stdin     io.Reader
	Stdout    io.Writer
}

// A Workspace is open for one operation. The caller keeps two from being open at once.
type Workspace struct {
	Config                   Config
	Mode                     Mode
	Traits                   mode.Traits
	Project                  git.Project
	Dir                      string
	Host, State, Tree, Lower *safefs.Dir
	Fresh                    bool          // it has never been synced
	ActiveIncludes           scan.Includes // those of the sync that is going on, or else of the last
	ManifestChanged          bool          // looking at the room has added to the manifest
	MovingMachine            bool          // a snapshot need not copy its disk
	NotRefilled              []string
	opened                   time.Time
	awaitFlushes             func() error // those of a new room, which go on beside its first sync
	Manifest

	journal struct {
		sync.Mutex
		intents int
	}
}

// Open opens a room's folders and loads its manifest, or makes them if the room is new. It calls newMode for the
// room's Mode, and recovers nothing that a killed command has left.
func Open(c Config, newMode func(mode.Name, *Workspace) Mode) (_ *Workspace, err error) {
	w := &Workspace{Config: c, Project: c.Project, Dir: c.Dir, opened: time.Now(), awaitFlushes: func() error { return nil }}
	w.Traits = c.Mode.Traits()
	w.Mode = newMode(c.Mode, w)
	defer func() {
		if err != nil {
			w.Close()
		}
	}()
	if w.Host, err = safefs.Open(c.Project.Root); err != nil {
		return nil, err
	}
	if w.State, err = safefs.Open(c.Dir); err != nil {
		return nil, err
	}
	w.State.RemoveUnfinished()
	if err := w.loadManifest(); err != nil {
		return nil, err
	}
	w.ActiveIncludes = w.Include
	if w.Unswept() && w.Git.Head == "" { // a .git there now may be the room's doing
		w.Project = git.Project{Root: c.Project.Root, Writable: c.Project.Writable}
	}
	if w.Tree, err = w.State.Sub(TreeDir); err != nil {
		return nil, fmt.Errorf("%w; if the room took its own access away, give it back with chmod u+rwx", err)
	}
	if w.Lower, err = w.OpenStateDir(LowerDir); err != nil {
		return nil, err
	}
	return w, nil
}

// Close releases the workspace.
func (w *Workspace) Close() {
	_ = w.awaitFlushes() // only a failed sync has any left
	for _, d := range []*safefs.Dir{w.Host, w.State, w.Tree, w.Lower} {
		if d != nil {
			d.Close()
		}
	}
}

// TreePath is the folder that holds the room's files.
func TreePath(dir string) string { return filepath.Join(dir, TreeDir) }

func (w *Workspace) Path(name string) string { return filepath.Join(w.Dir, name) }

func (w *Workspace) Command(words ...string) string { return w.Config.Command(words...) }

// View is the project as the room sees it, except that an overlay's shows hidden files too.
func (w *Workspace) View() safefs.Reader {
	if below := w.Mode.Below(); below != nil {
		return safefs.Union{Upper: w.Tree, Lower: below}
	}
	return w.Tree
}

// Layered reports whether the tree is the upper layer of an overlay.
func (w *Workspace) Layered() bool { return w.Mode.Below() != nil }

// OwnView is the part of the view that is kept in the room's state.
func (w *Workspace) OwnView() safefs.Reader {
	if len(w.Lent) > 0 {
		return w.TreeOverLinks()
	}
	return w.Tree
}

// TreeOverLinks is the tree over what is lent.
func (w *Workspace) TreeOverLinks() safefs.Union { return safefs.Union{Upper: w.Tree, Lower: w.Lower} }

// TreeOverProject is the tree over the project.
func (w *Workspace) TreeOverProject() safefs.Union { return safefs.Union{Upper: w.Tree, Lower: w.Host} }

func (w *Workspace) InTree(name string) bool {
	_, err := w.Tree.Stat(name)
	return err == nil
}

func (w *Workspace) TreeHasFile(name string) bool {
	info, err := w.Tree.Stat(name)
	return err == nil && content.KindOf(info.Mode).IsFile()
}

// OpenStateDir opens a folder of the state, making it if need be.
func (w *Workspace) OpenStateDir(name string) (*safefs.Dir, error) {
	if err := w.State.MkdirAll(name); err != nil {
		return nil, err
	}
	return w.State.Sub(name)
}

// EmptyStateDir opens a folder of the state with nothing in it.
func (w *Workspace) EmptyStateDir(name string) (*safefs.Dir, error) {
	if err := w.State.RemoveAll(name); err != nil {
		return nil, err
	}
	return w.OpenStateDir(name)
}

// Scratch gives an empty folder on the tree's filesystem, out of the room's sight. There is one at a time.
func (w *Workspace) Scratch() (dir *safefs.Dir, done func(), err error) {
	if err := w.Unflushed().Mark(CopiesMark); err != nil { // what is made here goes on into the tree
		return nil, nil, err
	}
	if dir, err = w.EmptyStateDir(ScratchDir); err != nil {
		return nil, nil, err
	}
	return dir, func() {
		dir.Close()
		_ = w.State.RemoveAll(ScratchDir) // or the next user does
	}, nil
}

// LazyScratch is scratch for a caller that may not need it.
func (w *Workspace) LazyScratch() (get func() (*safefs.Dir, error), done func()) {
	cleanUp := func() {}
	return sync.OnceValues(func() (*safefs.Dir, error) {
		dir, done, err := w.Scratch()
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

func (w *Workspace) RefuseRunning() error {
	if w.Config.Running {
		return Finding{errors.New(w.Config.Name + " is running; end its command first")}
	}
	return nil
}

// TreeCovers reports whether an overlay's tree decides what the room sees at a path where either side has a file.
func (w *Workspace) TreeCovers(name string) bool {
	info, err := w.Tree.Stat(name)
	return err == nil && !info.Mode.IsDir() || err != nil && !w.TreeOverProject().ShowsLower(name)
}

// IsDiskFull reports whether an error comes from a lack of disk space.
func IsDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// A room's git can have linked work trees, as git worktree add makes them. All that says where they are is the
// room's own writing, so a path from there only ever picks a name below one of the room's folders, through safefs.

// A Place is a folder in the room's state that the room has at a path, and that lasts from run to run.
type Place struct {
	Path    string // in the room
	Folder  string // in the state
	Emptied bool   // by each start after all
}

func (w *Workspace) Identify(name string) FileIdentity {
	info, _ := w.Host.Stat(name)
	return FileIdentity{info.Inode, w.Host.Born(name)}
}

// A snapshot is a folder in snapshotsDir with a listing of the room's tree and a copy of its manifest.
// Contents are shared: each is in git, or once in keptDir. Labels start with a letter or digit, and
// the other names there with a dot.
const (
	SnapshotsDir        = "snapshots"
	SnapshotContentsDir = SnapshotsDir + "/.kept"
	SnapshotAboutFile   = "about"
	SnapshotListFile    = "list"
)

// IsMountPoint reports whether a file of the room's is only the empty place where one was mounted.
func (w *Workspace) IsMountPoint(name string, info safefs.Info) bool {
	return info.Mode.IsRegular() && info.Size == 0 && slices.Contains(w.MountPoints, name)
}

// WithRetryAdvice adds the way on to the failure of a command that can be repeated.
func WithRetryAdvice(w *Workspace, command string, err error) error {
	first := ""
	switch {
	case err == nil || errors.As(err, new(Finding)):
		return err
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		first = "free some space, and "
		err = failure.Mark(err, failure.AdvisesSpace)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		first = "give yourself access, and "
	}
	return failure.Mark(fmt.Errorf("%w; %srun %s again", err, first, w.Command(command)), failure.AdvisesRetry)
}
