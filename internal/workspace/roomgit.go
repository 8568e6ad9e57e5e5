package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// gitState is the project's repository as the room last took it.
type gitState struct {
	Fingerprint string
	Head        string
	Refs        map[string]string
	Tracked     map[string]bool
	Excludes    string
}

const (
	symbolic = "ref: "
	maxRefs  = 64 << 20 // bytes of packed-refs
)

// resolve gives the commit of a HEAD, or "" on an unborn branch.
func resolve(head string, refs map[string]string) string {
	if branch, ok := strings.CutPrefix(head, symbolic); ok {
		return refs[branch]
	}
	return head
}

// readGitIfChanged returns nil if the room's history is up to date.
func (s *syncer) readGitIfChanged(ctx context.Context) (*repository, error) {
	if s.project.gitDir == "" {
		s.Git.Tracked, s.Git.Fingerprint = nil, ""
		return nil, nil
	}
	fingerprint := s.project.fingerprint()
	if _, err := s.tree.Stat(".git"); err == nil && fingerprint == s.Git.Fingerprint {
		return nil, nil
	}
	repo, err := s.project.readRepository(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.borrowObjects(ctx); err != nil {
		return nil, err
	}
	repo.fingerprint, s.blobs, s.dirty = fingerprint, repo.blobs, true
	s.Git.Excludes, s.Git.Tracked = s.project.excludes(repo), make(map[string]bool, len(repo.blobs))
	for name := range repo.blobs {
		s.Git.Tracked[name] = true
	}
	return repo, nil
}

// syncGit writes the room's .git as plain files. It has the project's history and none of its hooks or credentials.
func (s *syncer) syncGit(ctx context.Context, repo *repository) error {
	_, err := s.tree.Stat(".git")
	if safefs.Absent(err) {
		err = s.createGit(repo)
	} else if err = s.updateGit(ctx, repo); errors.Is(err, errDiverged) || errors.Is(err, errUnreadable) || passable(err) {
		// The old state stays the base, so the next start tries again.
		s.report.Git = "the room's git history does not follow the project's: " + skipFor("", err).Reason
		return nil
	}
	if err == nil {
		s.Git.Fingerprint, s.Git.Head, s.Git.Refs = repo.fingerprint, repo.head, repo.refs
	}
	return err
}

func (s *syncer) createGit(repo *repository) error {
	staging, err := s.staging()
	if err != nil {
		return err
	}
	for _, dir := range []string{"refs/heads", "refs/tags", "hooks"} {
		if err := staging.MkdirAll(".git/" + dir); err != nil {
			return err
		}
	}
	files := map[string][]byte{
		"config":                  roomConfig(repo.settings),
		"info/exclude":            []byte(s.Git.Excludes),
		"objects/info/alternates": []byte(ObjectsInRoom + "\n"),
	}
	for name, data := range files {
		if err := staging.WriteFile(".git/"+name, data); err != nil {
			return err
		}
	}
	if err := writeRefs(staging, nil, repo.refs); err != nil {
		return err
	}
	if err := s.checkOut(staging, repo.head); err != nil {
		return err
	}
	return staging.Rename(".git", s.tree, ".git")
}

// checkOut gives a .git the project's HEAD and index, and the files that say how to read them.
func (s *syncer) checkOut(tree *safefs.Dir, head string) error {
	own, common := s.project.gitDir, s.project.commonDir
	from := map[string]string{"index": own, "info/sparse-checkout": own, "shallow": common, "info/attributes": common}
	entries, _ := os.ReadDir(own)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), "sharedindex.") {
			from[e.Name()] = own
		}
	}
	for name, dir := range from {
		source := filepath.Join(dir, name)
		info, err := os.Stat(source)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		data, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		// Git trusts an entry of the index only if the index is newer than the file.
		if err := errors.Join(tree.WriteFile(".git/"+name, data), tree.SetMtime(".git/"+name, info.ModTime())); err != nil {
			return err
		}
	}
	return tree.WriteFile(".git/HEAD", []byte(head+"\n"))
}

var (
	errDiverged   = errors.New("both have new commits and the room has unapplied changes; it will after room apply")
	errUnreadable = errors.New("its .git cannot be read; delete that in the room to get a new one")
)

// updateGit moves each ref that the room has left alone, and follows the project's HEAD unless that would strand work.
func (s *syncer) updateGit(ctx context.Context, repo *repository) error {
	head, refs, err := s.roomRefs(ctx)
	if err != nil {
		return err
	}
	base, next := s.Git, maps.Clone(refs)
	for _, names := range []map[string]string{base.Refs, repo.refs} {
		for name := range names {
			if refs[name] == base.Refs[name] {
				next[name] = repo.refs[name]
			}
		}
	}
	baseTip, roomTip, hostTip := resolve(base.Head, base.Refs), resolve(head, refs), resolve(repo.head, repo.refs)
	hostMoved := repo.head != base.Head || hostTip != baseTip
	branch, onBranch := strings.CutPrefix(repo.head, symbolic)
	if !hostMoved {
		if name, ok := strings.CutPrefix(head, symbolic); ok {
			next[name] = roomTip // never under the room's feet
		}
		return writeRefs(s.tree, refs, next)
	}
	displaced := []string{next[branch]}
	if roomTip != baseTip {
		changes, err := s.Changes(ctx)
		if err != nil {
			return err
		}
		if len(changes.Files) > 0 {
			return errDiverged
		}
		displaced = append(displaced, roomTip)
	}
	for _, tip := range displaced {
		if isObjectName(tip) && tip != hostTip {
			kept := "refs/room/kept/" + tip[:12]
			next[kept] = tip
			s.report.Git = "the room now follows the project's history; its own commits are kept in it as " + kept
		}
	}
	if onBranch {
		next[branch] = hostTip
	}
	if err := writeRefs(s.tree, refs, next); err != nil {
		return err
	}
	return s.checkOut(s.tree, repo.head)
}

func isObjectName(s string) bool {
	return (len(s) == 40 || len(s) == 64) && strings.Trim(s, "0123456789abcdef") == ""
}

// roomRefs reads the room's HEAD and refs as text. Nothing that it returns is given to git.
func (w *Workspace) roomRefs(ctx context.Context) (head string, refs map[string]string, err error) {
	line := func(name string) (string, error) {
		data, err := w.tree.ReadFile(name, maxPath)
		return strings.TrimSpace(string(data)), err
	}
	if head, err = line(".git/HEAD"); err != nil {
		return "", nil, errUnreadable
	}
	refs = map[string]string{}
	packed, err := w.tree.ReadFile(".git/packed-refs", maxRefs)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", nil, errUnreadable
	}
	for record := range strings.SplitSeq(string(packed), "\n") {
		if value, name, _ := strings.Cut(record, " "); isObjectName(value) && strings.HasPrefix(name, "refs/") && fs.ValidPath(name) {
			refs[name] = value
		}
	}
	loose, err := scanAll(ctx, w.tree, ".git/refs")
	if err != nil {
		return "", nil, err
	}
	for name, it := range loose.items {
		if !it.Mode.IsRegular() || strings.HasSuffix(name, ".lock") {
			continue
		}
		if refs[strings.TrimPrefix(name, ".git/")], err = line(name); err != nil {
			return "", nil, errUnreadable
		}
	}
	return head, refs, nil
}

// writeRefs changes a .git's refs from old to next, in which "" means none.
func writeRefs(tree *safefs.Dir, old, next map[string]string) error {
	if maps.Equal(old, next) {
		return nil
	}
	var packed []byte
	names := slices.Sorted(maps.Keys(next))
	for _, name := range names {
		if isObjectName(next[name]) {
			packed = fmt.Appendf(packed, "%s %s\n", next[name], name)
		}
	}
	if err := tree.WriteFile(".git/packed-refs", packed); err != nil {
		return err
	}
	for _, name := range names {
		var err error
		switch value := next[name]; {
		case value == old[name]:
		case strings.HasPrefix(value, symbolic):
			err = tree.WriteFile(".git/"+name, []byte(value+"\n"))
		case old[name] != "":
			err = tree.Remove(".git/" + name) // a loose ref would shadow the packed one
		}
		if err != nil && !safefs.Absent(err) {
			return err
		}
	}
	return nil
}

// strandedRefs lists the room's stash and branches whose work is not in its tree, where Changes would find it.
func (w *Workspace) strandedRefs(ctx context.Context) []string {
	head, refs, err := w.roomRefs(ctx)
	if err != nil || w.Git.Head == "" {
		return nil
	}
	known := map[string]bool{resolve(head, refs): true, w.Git.Head: true}
	for _, value := range w.Git.Refs {
		known[value] = true
	}
	for name, value := range refs {
		if strings.HasPrefix(name, "refs/room/kept/") || strings.HasPrefix(name, "refs/remotes/") {
			known[value] = true // applied, or pushed
		}
	}
	var stranded []string
	for name, value := range refs {
		if (name == "refs/stash" || strings.HasPrefix(name, "refs/heads/")) && !known[value] {
			stranded = append(stranded, name)
		}
	}
	slices.Sort(stranded)
	return stranded
}
