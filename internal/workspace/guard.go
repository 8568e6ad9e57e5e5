package workspace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agent-room/room/internal/safefs"
)

// A direct room has the project itself, so mounts cover what it must not read or change there.

// An identity follows a file through a rename.
type identity struct {
	Inode uint64
	Mtime int64
}

func identify(info safefs.Info) identity { return identity{info.Inode, info.Mtime} }

// findGuarded finds what to hide, in ignored folders too.
func (s *syncer) findGuarded(ctx context.Context) (err error) {
	if s.found, err = s.search(ctx, 0); err != nil {
		return err
	}
	// A mount keeps the room from renaming a hidden file, but not the folder that it is in.
	lost, moved := map[identity]bool{}, map[string]bool{}
	for name, id := range s.Direct.Hidden {
		if info, err := s.host.Stat(name); err != nil || info.Inode != id.Inode {
			lost[id] = true
		} else if s.Direct.Moved[name] {
			moved[name] = true
		}
	}
	if len(lost) > 0 {
		l, err := scanner{root: s.host, reserved: s.project.reserved}.scan(ctx, ".")
		if err != nil {
			return err
		}
		for name, it := range l.items {
			if lost[identify(it.Info)] && !s.Git.Tracked[name] {
				moved[name] = true
			}
		}
		for name := range l.unread {
			s.hidden[name] = true
		}
	}
	for name := range moved {
		s.hidden[name] = true
	}
	s.hide(&s.found.listing)
	s.Direct.Moved, s.Direct.Hidden = moved, map[string]identity{}
	for name := range s.hidden {
		if info, err := s.host.Stat(name); err == nil {
			s.Direct.Hidden[name] = identify(info)
		}
	}
	return nil
}

// guards gives the mounts that put the room's own .git over each of the project's, and nothing over what is hidden.
func (s *syncer) guards() ([]Mount, error) {
	own, err := s.emptied(mountsDir)
	if err != nil {
		return nil, err
	}
	defer own.Close()
	if err := errors.Join(own.Mkdir("folder", 0o555), own.WriteFile("file", nil)); err != nil {
		return nil, err
	}
	var mounts []Mount
	masked := map[string]bool{}
	cover := func(name, source string, writable bool) {
		masked[name], mounts = true, append(mounts, Mount{Source: source, Target: s.project.Root + "/" + name, Writable: writable})
	}
	for i, r := range s.repos() {
		theirs, _ := s.host.Stat(r.dotGit())
		switch ours, _ := s.tree.Stat(r.dotGit()); {
		case r.gitDir == "" || !ours.Mode.IsDir():
		case kindOf(theirs.Mode) == link:
			return nil, fmt.Errorf("%s is a symbolic link, which a direct room could replace; use --workspace copy", r.dotGit())
		case theirs.Mode.IsDir():
			cover(r.dotGit(), Tree(s.dir)+"/"+r.dotGit(), true)
		default: // a file can be covered only by a file
			pointer := fmt.Sprint("git", i)
			mounts = append(mounts, Mount{Source: Tree(s.dir) + "/" + r.dotGit(), Target: "/run/room/" + pointer, Writable: true})
			cover(r.dotGit(), s.path(mountsDir+"/"+pointer), false)
			if err := own.WriteFile(pointer, []byte("gitdir: /run/room/"+pointer+"\n")); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range slices.Sorted(slices.Values(slices.Concat(s.found.reserved, sortedKeys(s.hidden)))) {
		switch info, err := s.host.Stat(name); {
		case covered(masked, name) || safefs.Absent(err) || kindOf(info.Mode) == link: // a link's target is hidden too
		case info.Mode.IsDir() || err != nil && s.found.folders[name]:
			cover(name, s.path(mountsDir+"/folder"), false)
		default:
			cover(name, s.path(mountsDir+"/file"), false)
		}
	}
	for name := range masked {
		if !utf8.ValidString(name) {
			return nil, fmt.Errorf("cannot hide %q, because its path is not UTF-8; rename it, or use --workspace copy", name)
		}
	}
	return mounts, s.excludeMasks()
}

// excludeMasks keeps the room's git from taking the masks for new files.
func (s *syncer) excludeMasks() error {
	const heading = "\n# Hidden from this room:\n"
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?", "\r", "?")
	for _, r := range s.repos() {
		old, _ := s.tree.ReadFile(r.dotGit()+"/info/exclude", maxIgnoreFile)
		before, _, _ := strings.Cut(string(old), heading)
		_, later, _ := strings.Cut(string(old[len(before):]), "# End of the hidden files.\n")
		list := before + later + heading
		for _, name := range sortedKeys(s.hidden) {
			if rest, ok := strings.CutPrefix(name, r.at); ok {
				list += "/" + literal.Replace(rest) + "\n"
			}
		}
		if err := s.tree.WriteFile(r.dotGit()+"/info/exclude", []byte(list+"# End of the hidden files.\n")); err != nil && !passable(err) {
			return err
		}
	}
	return nil
}

// noteRepositories records each .git that the project has as a run begins.
func (s *syncer) noteRepositories() {
	s.Direct.Repositories, s.Direct.Planted = map[string]uint64{}, nil
	for _, name := range s.found.reserved {
		info, _ := s.host.Stat(name)
		s.Direct.Repositories[name] = info.Inode
	}
}

// disarm notes each .git that has appeared in the project during a run. One that the user's git would
// obey without being sent there, at the top or in a submodule, is renamed once the run is over.
func (w *Workspace) disarm(reserved []string) error {
	w.Direct.Planted = nil
	obeyed := map[string]bool{".git": w.Git.Head == ""}
	for name := range w.Git.Submodules {
		obeyed[name+"/.git"] = true
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(reserved, sortedKeys(obeyed)...)))) {
		info, err := w.host.Stat(name)
		if inode, known := w.Direct.Repositories[name]; err != nil || known && (inode == info.Inode || !obeyed[name]) {
			continue
		}
		reason := "it appeared in the project during the run, and git there obeys its settings and hooks"
		if obeyed[name] && !w.config.Running {
			aside := name + "-from-room"
			for _, err := w.host.Stat(aside); err == nil; _, err = w.host.Stat(aside) {
				aside += "+"
			}
			if err := w.host.Rename(name, w.host, aside); err != nil {
				return fmt.Errorf("the room made %s, which git would obey, and it cannot be moved aside: %w; remove it", name, err)
			}
			reason = "it appeared during the run and git would obey it, so it is now " + aside + "; if you trust it, rename it back"
		}
		w.Direct.Planted = append(w.Direct.Planted, Skip{name, reason})
	}
	return nil
}
