package overlay

import (
	"cmp"
	"context"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// takeIgnoredBase gives an ignored file of an overlay's the project's version for its base, if that is older than
// the run in which the room covered it. Otherwise it has none, and apply finds a conflict.
func takeIgnoredBase(w *store.Workspace, name string) {
	if _, based := w.Files[name]; based || relpath.IsCovered(w.Hidden, name) {
		return
	}
	since := w.Since
	for dir := name; dir != "."; dir = relpath.Parent(dir) {
		since = min(since, cmp.Or(w.Overlay.Seen[dir].Since, since))
	}
	if base, info, err := content.Read(w.Host, name); err == nil && base.Kind.IsFile() && !scan.TimeAfter(info.Ctime, since) {
		w.Files[name] = store.Entry{Base: base, Host: content.SettledInfo(info), Ignored: true}
		w.ManifestChanged = true
	}
}

// FindIgnoredBases gives each of the named ignored files a base, where that can be known.
func (w Mode) FindIgnoredBases(_ context.Context, _ *changes.Set, names []string) ([]string, error) {
	for _, name := range names {
		takeIgnoredBase(w.Workspace, name)
	}
	return names, nil
}

// FindIgnoredBasesBelow gives a base to each ignored file at or below top that the room has deleted.
func (w Mode) FindIgnoredBasesBelow(ctx context.Context, top string) error {
	l, err := scan.Scanner{Root: w.Host, Reserved: w.Project.Reserved}.Scan(ctx, top)
	if err != nil {
		return err
	}
	for _, name := range append(xmaps.SortedKeys(l.Items), top) {
		if _, err := w.View().Stat(name); safefs.Absent(err) && !scan.LooksSecret(w.Host, name, false) {
			takeIgnoredBase(w.Workspace, name)
		}
	}
	return nil
}
