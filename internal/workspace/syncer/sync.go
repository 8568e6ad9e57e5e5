package syncer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/screen"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// Options hold for one run.
type Options struct {
	Hide        []string       // doublestar patterns from the project's top
	Include     []string       // likewise
	MountPoints []string       // paths in the project over which a file will be mounted
	From        git.StartPoint // for a copy
	CanLink     bool           // the room can be given an overlay
	// OnlyReachable gives the room the history of what is checked out, and no other branch or tag.
	OnlyReachable bool

	Requested bool // by room sync: the work is replayed on any branch, and a conflict is left in the room
	NoRun     bool // none follows, so nothing need be mounted
}

// A Report says what the room must be shown after a sync, and what the user should know.
type Report struct {
	Mounts       []boundary.Mount
	Hidden       []string
	LeftOut      []string         // the ignored paths that have not come in
	AsCommitted  []string         // the files that the room has as they are committed, which is not as the project has them
	FirstLeftOut bool             // the user has yet to hear of those two
	SearchDepth  int              // the levels of folders in which secrets were looked for, if that is not all
	From         string           // the commit that the room stays at, if any
	Stayed       string           // why the room has stayed at its base, if it has
	Conflicts    []merge.Conflict // that made it stay, or that have been left in it
	BothChanged  []string         // the paths of those; in a direct room, the user's edit has accepted it
	Skipped      []scan.Skip
	Remarks      []string // on the room's history, and on what it is lent

	// A direct room's.
	Repositories []string     // each .git that the project has
	Guard        func() error // to be called at each Heartbeat while the room runs, which must end if it fails
}

// A Mode can bring a room up to the project. Every Mode is one.
type Mode interface {
	// SyncSteps returns the mode's part of one sync.
	SyncSteps(s *Pass) Steps
}

// A Steps holds the steps of one sync that differ between the modes.
type Steps interface {
	// Update brings the tree and the base of a stopped room up to the project.
	Update(ctx context.Context) error
	// Mounts returns what the room must be shown for one run. It is called after bringUp.
	Mounts(ctx context.Context) ([]boundary.Mount, error)
	// FlushBases makes durable what must survive a power cut during the run.
	FlushBases() error
	// ListIncoming gives the files that the project may have changed under a running room. For each it gives what else
	// than the base the room may have there, without having touched it.
	ListIncoming(ctx context.Context, top *git.Repository) (map[string][]string, error)
	// MakeParent readies the tree for a file that is about to be written at name.
	MakeParent(name string) error
	// CopyUp makes the tree hold all that the room has at some paths, which are about to be taken from it.
	CopyUp(ctx context.Context, paths []string) error
}

// A BaseSteps has the steps of a modeSync that most modes do not need, and does nothing in them.
type BaseSteps struct{ *Pass }

func (BaseSteps) FlushBases() error { return nil }

func (BaseSteps) MakeParent(string) error { return nil }

func (BaseSteps) CopyUp(context.Context, []string) error { return nil }

// A Pass holds the state of one sync that all modes share.
type Pass struct {
	*screen.Screener
	Steps    Steps
	Options  Options
	Expanded []string          // bulks whose listings the manifest has taken over
	Blobs    map[string]string // the index's object for each tracked path, if git was asked
	Afresh   bool              // the room has no work, and goes to another commit
	Staging  func() (*safefs.Dir, error)

	Mu     sync.Mutex // guards what follows, and Files while copying
	Report Report
	Dirty  bool
}

// New begins a sync of the room. The caller calls done at its end.
func New(w *store.Workspace, options Options) (s *Pass, done func()) {
	options.Requested = options.Requested || w.Replaying
	s = &Pass{Screener: screen.New(w, options.Hide), Options: options}
	w.Git.Judged = w.Git.Judged && !s.globsChanged() // until this sync has ended
	s.Dirty = w.Fresh || w.Replaying || !w.Git.Judged
	w.ActiveIncludes = options.Include
	s.Staging, done = w.LazyScratch()
	s.Steps = w.Mode.(Mode).SyncSteps(s)
	s.Owner, _ = s.Steps.(screen.IgnoredOwner)
	return s, done
}

// globsChanged reports whether this sync hides or includes other files than the last.
func (s *Pass) globsChanged() bool {
	return !slices.Equal(s.Options.Hide, s.Hide) || !slices.Equal(s.Options.Include, s.Include)
}

// Run brings the room up to the project, with its work replayed on that, or else leaves it whole at its base.
// The room must not be running. If nothing changed, that of a copy starts no process, and reads only
// the files that say what is ignored or secret.
func Run(ctx context.Context, w *store.Workspace, options Options) (Report, error) {
	judged := w.Git.Judged
	s, done := New(w, options)
	defer done()
	s.Report.FirstLeftOut = w.Fresh || !judged
	err := s.Run(ctx)
	if err == nil {
		s.Replaying = false
		err = s.syncHooks(ctx)
	}
	if err == nil && !options.NoRun {
		s.Report.Mounts, err = s.Steps.Mounts(ctx)
	}
	if err == nil {
		toBeMade := slices.DeleteFunc(slices.Clone(options.MountPoints), func(name string) bool {
			_, err := w.Tree.Stat(name)
			return err == nil
		})
		s.Dirty = s.Dirty || !maps.Equal(s.Excluded, w.Hidden) || !slices.Equal(toBeMade, w.MountPoints)
		s.Dirty = s.Dirty || !maps.Equal(s.Ignored, w.LeftOut)
		s.Report.FirstLeftOut = s.Report.FirstLeftOut || len(w.LeftOut) == 0 && len(s.Ignored) > 0
		w.Hide, w.Hidden, w.MountPoints = options.Hide, s.Excluded, toBeMade
		w.Include, w.LeftOut, w.Git.Judged = options.Include, s.Ignored, true
		s.ForgetHandedOver()
	}
	if err == nil {
		err = w.Unflushed().Mark(store.GitMark) // for what the run's git will write
	}
	if err == nil {
		err = s.Steps.FlushBases()
	}
	if s.Dirty || w.ManifestChanged { // after a failure too: what was copied is the new base
		if saveErr := w.SaveAndPrune(); err == nil {
			err = saveErr
		}
	}
	for _, name := range s.Expanded {
		if err == nil {
			err = deps.RemoveListing(w, name)
		}
	}
	if w.Fresh = false; err == nil {
		w.CacheManifest()
	}
	s.reportHidden()
	if w.From != "" {
		s.Report.From = git.ShortRef(w.From)
	}
	s.Report.BothChanged = slices.Compact(slices.Sorted(slices.Values(s.Report.BothChanged)))
	scan.SortSkips(s.Report.Skipped)
	return s.Report, err
}

func (s *Pass) Run(ctx context.Context) error {
	if err := s.settleMerged(ctx); err != nil {
		return err
	}
	if err := s.refuseAliases(); err != nil {
		return err
	}
	return s.Steps.Update(ctx)
}

func (s *Pass) Begin(ctx context.Context) (*git.Repository, error) {
	repo, err := s.ReadGitIfChanged(ctx)
	if err != nil {
		return nil, err
	}
	s.NoteTrackedFolders()
	s.ChooseCommitted()
	return repo, screen.RefuseTracked(s.Workspace, s.Options.Hide)
}

func (s *Pass) RemoveMountPoints() {
	for _, name := range s.MountPoints {
		if info, err := s.Tree.Stat(name); err == nil && s.IsMountPoint(name, info) {
			_ = s.Tree.Remove(name) // if it stays, Changes shows it
		}
	}
}

func (s *Pass) Skip(name string, err error) {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	s.Report.Skipped = append(s.Report.Skipped, scan.SkipFor(name, err))
}

func (s *Pass) Record(name string, e store.Entry) {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	if s.Files[name] != e {
		s.Files[name], s.Dirty = e, true
	}
}

func (s *Pass) NoteBothChanged(name string, ignored bool) {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	if !ignored {
		s.Report.BothChanged = append(s.Report.BothChanged, name)
	}
}

func (s *Pass) SkipOnError(name string, err error) error {
	if !scan.IsSkippable(err) {
		return err
	}
	if !errors.Is(err, fs.ErrNotExist) {
		s.Skip(name, err)
	}
	return nil
}

// reportHidden sorts what is out of the room's sight into the report.
func (s *Pass) reportHidden() {
	s.Report.AsCommitted = s.Differing
	for _, name := range xmaps.SortedKeys(s.Excluded) {
		if s.Ignored[name] {
			s.Report.LeftOut = append(s.Report.LeftOut, name)
		} else if _, given := s.AsCommitted[name]; !given {
			s.Report.Hidden = append(s.Report.Hidden, name)
		}
	}
}

func (s *Pass) Remark(r store.Repo, text string) {
	s.Report.Remarks = append(s.Report.Remarks, r.MessagePrefix(text))
}

// refuseAliases keeps a room off the project's own files where they have more than one name. What guards .git and the hidden
// files covers one spelling, and on FUSE, 9p or a network share the kernel does not know that another is the same file.
func (s *Pass) refuseAliases() error {
	if !s.Traits.SharesFiles || !(&scan.Spellings{Host: s.Host}).FoldsNames() || s.Host.KernelFolds() {
		return nil
	}
	return fmt.Errorf("the project's filesystem ignores case, so with --workspace %s a room could reach .git and hidden files under another spelling; use another room with -n NAME --workspace copy", s.Config.Mode)
}

// settleMerged takes the room's changes for applied once the user has merged their export.
func (s *Pass) settleMerged(ctx context.Context) error {
	if len(s.Git.Exported) == 0 {
		return nil
	}
	n, err := s.ReadNotes()
	if top, _ := s.RepoAt(""); err != nil || !s.Git.Exported[n.Commit] || !top.IsMerged(ctx, n.Commit) {
		return err
	}
	for name, c := range n.Exported {
		if now, _, err := content.ReadFile(s.OwnView(), name); err == nil && now == c && s.Contents().AddIfUnchanged(s.OwnView(), name, c) == nil {
			s.SetBase(name, store.Entry{Base: c})
		}
	}
	top, _ := s.RepoAt("")
	if head, refs, err := history.RoomRefs(ctx, s.Workspace, top); err == nil && n.RoomTip != "" && git.ResolveHead(head, refs) == n.RoomTip {
		top.NoteDelivered(n.RoomTip, n.Commit)
	}
	if err := s.Checkpoint(); err != nil {
		return err
	}
	return review.EditNotes(s.Workspace, func(n *store.Notes) {
		n.Exported, n.Export, n.Commit = nil, "", ""
		for id := range n.Taken {
			n.Taken[id] = true
		}
	})
}
