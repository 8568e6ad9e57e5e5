// Package view keeps a copy of a room's files that an editor or a diff tool on the host can safely open.
//
// The room never sees the copy. It has no .git, special file or executable bit, and no link that leads out. Whatever a
// program would act on unasked has another name there. Above it lies a .git that is not valid, at which git ends its
// search for a repository.
//
// The copy's files are read-only. One that the user changes or adds all the same is an edit. An edit is never deleted
// and never reaches the room: it is moved aside when the room needs its place, or when the caller asks.
package view

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agent-room/room/internal/callout"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A View says where a room's view is kept. Its methods need the room's lock.
type View struct {
	Dir   string // holds the copy and its record
	Name  string // of the copy's folder, which editors show; it starts with no dot
	Aside string // gets a new folder each time that edits are moved out
}

// A Report says how a view differs from its room.
type Report struct {
	Path    string      `json:"path"`
	Inert   []Renamed   `json:"inert"`
	Skipped []scan.Skip `json:"skipped"`
	// Edited lists the copies that the user had changed.
	Edited []string `json:"-"`
}

// Renamed is a file of the room's that has another path in the view.
type Renamed struct {
	Path string `json:"path"`
	As   string `json:"as"`
}

// Exists reports whether the view has been opened.
func (v View) Exists() bool { return content.Exists(v.Dir) }

// Edits lists the folders with edits that have been moved out, oldest first.
func (v View) Edits() []string {
	folders := []string{}
	entries, _ := os.ReadDir(v.Aside) // there need be none
	for _, entry := range entries {
		folders = append(folders, filepath.Join(v.Aside, entry.Name()))
	}
	return folders
}

// Open makes the view, or makes it equal the room again. It moves all edits aside.
func (v View) Open(ctx context.Context, w *store.Workspace) (Report, error) {
	return v.update(ctx, w, true)
}

// Refresh brings the room's latest files into the view. It leaves the edits that are not in the way, since an editor
// may be using them.
func (v View) Refresh(ctx context.Context, w *store.Workspace) (Report, error) {
	return v.update(ctx, w, false)
}

// Edited lists the copies that the user has changed. It does not look at the room.
func (v View) Edited() ([]string, error) {
	f, err := openFolder(v)
	if err != nil {
		return nil, err
	}
	defer f.close()
	names := f.edited()
	return names, f.save()
}

// Remove moves all edits aside, and deletes the view.
func (v View) Remove() error {
	f, err := openFolder(v)
	if err != nil {
		return err
	}
	defer f.close()
	if err := f.moveEditsAside(); err != nil {
		return err
	}
	if err := f.top.RemoveAll(v.Name); err != nil { // first, since it must never be without the .git above it
		return err
	}
	return os.RemoveAll(v.Dir)
}

func (v View) update(ctx context.Context, w *store.Workspace, tidy bool) (report Report, err error) {
	report = Report{Path: filepath.Join(v.Dir, v.Name), Inert: []Renamed{}}
	wanted, skipped, err := listSources(ctx, w)
	if err != nil {
		return report, err
	}
	report.Skipped = skipped
	report.Skipped = append(report.Skipped, fit(wanted, maxViewSize)...)
	f, err := openFolder(v)
	if err != nil {
		return report, err
	}
	defer f.close()
	defer func() { err = errors.Join(err, f.save()) }()
	if tidy {
		if err := f.moveEditsAside(); err != nil {
			return report, err
		}
	}
	report.Edited = f.edited()
	for _, name := range xmaps.SortedKeys(f.Copies) {
		if _, ok := wanted[name]; !ok {
			if err := f.drop(name); err != nil {
				return report, err
			}
		}
	}
	for _, name := range xmaps.SortedKeys(wanted) {
		if ctx.Err() != nil {
			return report, context.Cause(ctx)
		}
		s := wanted[name]
		switch err := s.copyTo(f, name, w.View()); {
		case scan.IsSkippable(err), errors.Is(err, syscall.ENAMETOOLONG):
			report.Skipped = append(report.Skipped, scan.SkipFor(s.path, err))
			if f.Copies[name].Content.Size > s.space() { // an older copy must not take more than was counted
				if err := f.drop(name); err != nil {
					return report, err
				}
			}
			f.dropEmptyParents(name)
		case err != nil:
			return report, err
		case name != s.path:
			report.Inert = append(report.Inert, Renamed{s.path, name})
		}
	}
	scan.SortSkips(report.Skipped)
	return report, nil
}

// A source is a file or link of the room's, as it was when it was judged.
type source struct {
	path   string
	info   safefs.Info
	target string // of a link
	asLink bool   // otherwise a link becomes a file that holds its target
}

// listSources returns the room's files by their paths in the view.
func listSources(ctx context.Context, w *store.Workspace) (map[string]source, []scan.Skip, error) {
	changed, err := changes.List(ctx, w)
	if err != nil {
		return nil, nil, err
	}
	files, err := changes.AllFiles(ctx, w, changed)
	if err != nil {
		return nil, nil, err
	}
	calledOut, err := findCalledOut(ctx, w, changed.Files, files)
	if err != nil {
		return nil, nil, err
	}
	sources := make(map[string]source, len(files))
	for name, info := range files {
		s := source{path: name, info: info}
		inert := calledOut[name]
		if content.KindOf(info.Mode) == content.Link {
			if s.target, err = w.View().Readlink(name); err != nil {
				continue // a running room has just replaced it
			}
			s.asLink = !inert && isSafeLink(name, s.target)
			inert = !s.asLink
		}
		sources[inertName(name, inert)] = s
	}
	return sources, append([]scan.Skip{}, changed.Skipped...), nil
}

// findCalledOut returns the changes that a review calls out. A manifest is called out for what it holds, and a running room
// may have written one since the changes were listed, so each that may differ from its base is judged too.
func findCalledOut(ctx context.Context, w *store.Workspace, changed []changes.Change, files map[string]safefs.Info) (map[string]bool, error) {
	changed = slices.Clone(changed)
	for name, info := range files {
		if w.Config.Running && callout.IsManifest(name) && info != w.Files[name].Room && w.InTree(name) {
			changed = append(changed, changes.Change{Path: name, Status: changes.Modified})
		}
	}
	callOuts, err := review.CallOuts(ctx, w, &review.Review{Set: changes.Set{Files: changed}})
	names := map[string]bool{}
	for _, c := range callOuts {
		names[c.Path] = true
	}
	return names, err
}

// copyTo gives the view the source under a name, unless it has it already.
func (s source) copyTo(f *folder, name string, room safefs.Reader) error {
	if f.has(name, s.info) {
		return nil
	}
	data := content.Source{ReadCloser: io.NopCloser(strings.NewReader(s.target)), Info: s.info}
	data.Size = int64(len(s.target))
	if s.target == "" {
		file, info, err := room.OpenFile(s.path)
		if err != nil {
			return err
		}
		defer file.Close()
		data = content.Source{ReadCloser: file, Info: info}
	}
	if data.Size > s.space() { // it has grown since it was counted
		return content.ErrUnstable
	}
	data.Mode = 0o444
	if s.asLink {
		data.Mode = fs.ModeSymlink
	}
	digest, err := f.stage(data)
	if err != nil {
		return err
	}
	if callout.IsManifest(s.path) {
		if now, _ := room.Stat(s.path); now != s.info { // what has been copied is not what was judged
			return content.ErrUnstable
		}
	}
	return f.place(name, copyRecord{Source: content.SettledInfo(s.info), Content: digest})
}
