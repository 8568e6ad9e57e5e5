package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/safefs"
)

// A direct room has the project itself, so mounts cover what it must not read or change there.

const emptyGitInRoom = "/run/room/no-git"

// guards is the mounts that do so.
type guards struct {
	*directSync
	mounts  []Mount
	covered map[string]bool
	pinned  map[string]bool // what the room could otherwise rename, taking something guarded along
}

func (g *guards) cover(name, source string, writable bool) {
	addParents(g.pinned, name)
	g.covered[name], g.mounts = true, append(g.mounts, Mount{Source: source, Target: g.project.Root + "/" + name, Writable: writable})
}

// guardedMounts gives the project with the room's own .git over each of its, nothing over what is
// hidden, and what git obeys read-only.
func (s *directSync) guardedMounts(ctx context.Context) ([]Mount, error) {
	own, err := s.emptied(mountsDir)
	if err != nil {
		return nil, err
	}
	defer own.Close()
	g := &guards{directSync: s, covered: map[string]bool{}, pinned: map[string]bool{}}
	if err := errors.Join(
		own.Mkdir("folder", 0o555), own.WriteUnflushed("file", nil), own.WriteUnflushed(heartbeatFile, nil), g.coverRepositories(own),
		// Git must still take another repository for one, or git clean would empty it.
		own.MkdirAll("git/objects"), own.MkdirAll("git/refs"), own.WriteUnflushed("git/HEAD", []byte(symbolic+branches+"hidden\n")),
		own.WriteUnflushed("pointer", []byte("gitdir: "+emptyGitInRoom+"\n")),
	); err != nil {
		return nil, err
	}
	if err := g.coverCommitted(own); err != nil {
		return nil, err
	}
	masks := slices.Concat(s.found.reserved, sortedKeys(s.hidden))
	for name := range s.Git.Submodules {
		if _, empty := onlyFolders(ctx, s.host, name, nil); empty { // git would obey a .git made there
			masks = append(masks, name)
		}
	}
	slices.Sort(masks)
	for _, name := range masks {
		if path.Base(name) == ".git" {
			g.guard(name, s.path(mountsDir+"/git"), s.path(mountsDir+"/pointer"))
		} else {
			g.guard(name, s.path(mountsDir+"/folder"), s.path(mountsDir+"/file"))
		}
	}
	obeyed, err := s.obeyedByGit(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range obeyed {
		g.guard(name, s.project.Root+"/"+name, s.project.Root+"/"+name)
	}
	for _, name := range slices.Concat(sortedKeys(g.covered), sortedKeys(g.pinned)) {
		if !utf8.ValidString(name) {
			return nil, fmt.Errorf("cannot protect %q, because its path is not UTF-8; rename it, or use --workspace copy", name)
		}
	}
	s.report.Guard = s.watchOver(g.covered, obeyed)
	project := Mount{Source: s.project.Root, Target: s.project.Root, Writable: true, Pinned: sortedKeys(g.pinned)}
	return append([]Mount{project, {Source: s.path(mountsDir + "/git"), Target: emptyGitInRoom}}, g.mounts...), errors.Join(s.excludeMasks(), s.rearmWorkTrees())
}

func (g *guards) coverRepositories(own *safefs.Dir) error {
	for i, r := range g.repos() {
		theirs, _ := g.host.Stat(r.dotGit())
		switch ours, _ := g.tree.Stat(r.dotGit()); {
		case r.gitDir == "" || !ours.Mode.IsDir():
		case kindOf(theirs.Mode) == link:
			return fmt.Errorf("%s is a symbolic link, which a direct room cannot cover; use --workspace copy", r.dotGit())
		case theirs.Mode.IsDir():
			g.cover(r.dotGit(), Tree(g.dir)+"/"+r.dotGit(), true)
		default: // a file can be covered only by a file
			pointer := fmt.Sprint("git", i)
			g.mounts = append(g.mounts, Mount{Source: Tree(g.dir) + "/" + r.dotGit(), Target: "/run/room/" + pointer, Writable: true})
			g.cover(r.dotGit(), g.path(mountsDir+"/"+pointer), false)
			if err := own.WriteUnflushed(pointer, []byte("gitdir: /run/room/"+pointer+"\n")); err != nil {
				return err
			}
		}
	}
	return nil
}

// guard covers a path, read-only, with one of two sources. A link is only pinned: its target has a guard of its own.
func (g *guards) guard(name, folder, file string) {
	switch info, err := g.host.Stat(name); {
	case covered(g.covered, name) || safefs.Absent(err):
	case kindOf(info.Mode) == link:
		g.pinned[name] = true
		addParents(g.pinned, name)
	case info.Mode.IsDir() || err != nil && g.found.folders[name]:
		g.cover(name, folder, false)
	default:
		g.cover(name, file, false)
	}
}

// excludeMasks keeps the room's git from taking the masks for new files.
func (s *directSync) excludeMasks() error {
	const heading, footing = "\n# Hidden from this room:\n", "# End of the hidden files.\n"
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?", "\r", "?")
	names := sortedKeys(s.hidden)
	for _, name := range s.found.reserved {
		if dir := parent(name); path.Base(name) == ".git" && dir != "." && !s.Git.Submodules[dir] && !s.trackedFolders()[dir] {
			names = append(names, dir)
		}
	}
	for _, r := range s.repos() {
		old, _ := s.tree.ReadFile(r.dotGit()+"/info/exclude", maxIgnoreFile)
		before, rest, _ := strings.Cut(string(old), heading)
		_, later, _ := strings.Cut(rest, footing)
		list := before + later + heading
		for _, name := range names {
			if rest, ok := strings.CutPrefix(name, r.at); ok {
				list += "/" + literal.Replace(rest) + "\n"
			}
		}
		if err := s.tree.WriteFile(r.dotGit()+"/info/exclude", []byte(list+footing)); err != nil && !passable(err) {
			return err
		}
	}
	return nil
}

// watchOver gives a function that fails once a cover has come off, as the kernel has it do when the
// file under it is replaced from outside. Nothing in the room could put it back.
func (s *directSync) watchOver(covers map[string]bool, obeyed []string) func() error {
	root, beat, held := s.project.Root, s.path(mountsDir+"/"+heartbeatFile), map[string]*os.File{}
	for name := range covers {
		// Held open, or the next file would get its inode's number.
		if f, err := os.OpenFile(root+"/"+name, posix.OpenToHold, 0); err == nil && !slices.Contains(s.options.MountPoints, name) {
			held[name] = f
		}
	}
	return func() error {
		_ = os.Chtimes(beat, time.Time{}, time.Now()) // without it, less counts as the room's after a kill
		for name, f := range held {
			was, _ := f.Stat()
			if now, err := os.Lstat(root + "/" + name); !os.SameFile(was, now) && (err == nil || slices.Contains(obeyed, name)) {
				return fmt.Errorf("the room was stopped, because %s was replaced in the project, as an editor or a checkout does, and a direct room is not kept from the new one; its work is kept, so run it again", name)
			}
		}
		return nil
	}
}

// coverCommitted lays each committed file over a direct room's project, read-only.
func (g *guards) coverCommitted(own *safefs.Dir) error {
	for name, file := range g.asCommitted {
		if file.Kind == link { // it gets an empty cover
			continue
		}
		cover := file.id() + file.Kind.mode().String()
		if _, err := own.Stat(cover); err != nil {
			if err := g.extract(file, file.Kind.mode(), own, cover, nil); err != nil {
				return err
			}
		}
		g.guard(name, g.path(mountsDir+"/folder"), g.path(mountsDir+"/"+cover))
	}
	return nil
}

// obeyedByGit lists the project's paths that git's hooks and settings are read from, or through.
func (w *Workspace) obeyedByGit(ctx context.Context) ([]string, error) {
	f, err := w.forecast(ctx, nil, nil)
	if err != nil {
		return nil, err
	}
	delete(f.watched, ".")
	return sortedKeys(f.watched), nil
}

// rearmWorkTrees gives the work trees of a direct room back the .git that the end of its last run moved aside.
// It comes after the start has looked for the project's own, so that the end of this run does so again.
func (w *Workspace) rearmWorkTrees() error {
	folders := w.workTreeFolders()
	for _, t := range w.linkedTrees() {
		if !t.inProject() || !folders[t.name] || !w.leadsBack(t, ".git"+asideSuffix) {
			continue
		}
		if _, err := w.host.Stat(t.name + "/.git"); safefs.Absent(err) {
			if err := w.host.Rename(t.name+"/.git"+asideSuffix, w.host, t.name+"/.git"); err != nil && !passable(err) {
				return err
			}
		}
	}
	return nil
}
