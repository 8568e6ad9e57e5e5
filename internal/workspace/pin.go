package workspace

import (
	"context"
)

// replayOverlay brings an overlay's tree up to the project, by merging what both have changed and dropping what is no
// longer a change. If the room has to stay, it drops nothing.
func (s *syncer) replayOverlay(ctx context.Context, top *repository) (p *replay, err error) {
	if s.fresh {
		return &replay{}, nil
	}
	if p, err = s.planReplay(ctx, top, nil); err == nil {
		err = s.beginReplay(p, top)
	}
	if err != nil {
		return nil, err
	}
	if p.stay != "" {
		return p, s.pin(ctx, top)
	}
	if err := s.replayFiles(p); err != nil {
		return nil, err
	}
	return p, s.tidy(ctx)
}

// pin keeps an overlay at its base. The room would see the project's new commits in every file that it has not touched,
// so the tree gets the base's version of those.
func (s *syncer) pin(ctx context.Context, top *repository) error {
	changes, err := s.changes(ctx)
	if err != nil {
		return err
	}
	if err := s.markDeletions(changes.Files, map[string]bool{}); err != nil || top == nil {
		return err
	}
	for _, r := range s.repos() {
		if host := top.of(r); host != nil && host.tip() != r.tip() {
			if err := s.pinCommit(ctx, r, host); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *syncer) pinCommit(ctx context.Context, r repo, host *repository) error {
	b, err := s.openBare("blobs", r.hashSize())
	if err != nil {
		return err
	}
	moved, err := b.compare(ctx, r.tip(), host.tip())
	if err != nil {
		return err
	}
	old := map[string]blob{}
	for _, c := range moved {
		if name := r.at + c.Path; !s.Files[name].watched() && !covered(s.Hidden, name) && !s.covers(name) && !s.outsideSparse(host, name) {
			old[c.Path] = parseBlob(c.Old)
		}
	}
	files, err := s.checkOutBlobs(ctx, r, b, old, true)
	if err != nil {
		return err
	}
	var rewrites []rewrite
	for path, file := range files {
		if file.Kind != absent {
			rewrites = append(rewrites, rewrite{path: r.at + path, base: entry{Base: file}, file: file, write: true})
		}
	}
	if err := s.rewrite(rewrites); err != nil {
		return err
	}
	for path, file := range files {
		if file.Kind == absent {
			if _, err := s.whiteOut(r.at + path); err != nil {
				return err
			}
		}
	}
	return nil
}

// covers reports whether an overlay's tree decides what the room sees at a path where either side has a file.
func (w *Workspace) covers(name string) bool {
	info, err := w.tree.Stat(name)
	return err == nil && !info.Mode.IsDir() || err != nil && !w.viewLayers().ShowsLower(name)
}

// outsideSparse reports whether a path is in a folder that the project's sparse checkout leaves out.
func (w *Workspace) outsideSparse(host *repository, name string) bool {
	_, err := w.host.Stat(parent(name))
	return err != nil && host.get("core.sparsecheckout") == "true"
}
