package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// reachableDir is laid out as the state itself is, with only those borrowed objects that a room far from the host is
// sent. It grows, since the room's own commits may rest on anything that it has had.
const (
	reachableDir  = "reachable"
	reachableMark = reachableDir + "/filled" // is there only while the room has had no other objects since
)

// narrowRefs drops each branch and tag that is not in the history of what is checked out.
func (r repo) narrowRefs(ctx context.Context, host *repository) (err error) {
	merged := ""
	if tip := host.tip(); isObjectName(tip) {
		merged, err = r.git(ctx, "for-each-ref", "--format=%(refname)", "--merged="+tip)
	}
	kept := map[string]bool{}
	for name := range strings.SplitSeq(merged, "\n") {
		kept[name] = true
	}
	maps.DeleteFunc(host.refs, func(name, _ string) bool { return !kept[name] })
	return err
}

// fillReachable adds what the room's refs and the index lead to. Only the host's records choose, never a name that the room has written.
func (s *syncer) fillReachable(ctx context.Context) error {
	if err := s.state.MkdirAll(reachableDir + "/" + objectsDir + "/pack"); err != nil {
		return err
	}
	repos := slices.DeleteFunc(s.repos(), func(r repo) bool { return r.gitDir == "" })
	filled, _ := s.state.ReadFile(reachableMark, 2*sha256.Size)
	var tips [][]string
	for _, r := range repos {
		tips = append(tips, s.shownTips(ctx, r, filled == nil))
	}
	mark := fmt.Appendf(nil, "%x", sha256.Sum256(fmt.Append(nil, s.Git.Fingerprint, tips)))
	if slices.Equal(filled, mark) {
		return nil
	}
	for i, r := range repos {
		if err := cmp.Or(s.packReachable(ctx, r, tips[i]), s.linkReachableLFS(ctx, r)); err != nil {
			return fmt.Errorf("choosing the history for the room: %w; check the project with git fsck", err)
		}
	}
	return s.state.WriteFile(reachableMark, mark)
}

// shownTips gives the ends of the room's refs as it was last given them. Those that it has moved while it had all the
// objects could rest on whatever it was given before.
func (s *syncer) shownTips(ctx context.Context, r repo, hadAll bool) []string {
	tips := append((&repository{head: r.Head, refs: r.Refs}).tips(), commitsOf(r.Onto, r.Last)...)
	for _, entry := range r.Staged { // the room may have stayed with an index that the project no longer has
		if b := parseBlob(entry); b.kind.isFile() {
			tips = append(tips, b.id)
		}
	}
	if hadAll {
		if head, refs, err := s.roomRefs(ctx, r); err != nil || head != r.Head || !maps.Equal(refs, r.Refs) {
			tips = slices.AppendSeq(tips, maps.Keys(r.Tips))
		}
	}
	slices.Sort(tips)
	return slices.Compact(tips)
}

func (s *syncer) packReachable(ctx context.Context, r repo, wanted []string) error {
	if index := (&repository{indexFile: filepath.Join(r.gitDir, "index")}); s.From == "" {
		if err := r.readIndex(ctx, index); err != nil {
			return err
		}
		for _, name := range index.submodules {
			delete(index.blobs, name)
		}
		wanted = slices.AppendSeq(wanted, maps.Values(index.blobs))
	}
	objects := s.path(reachableDir + "/" + objectsDir)
	git := func(args ...string) *gitCmd { // which then reads and writes no object of the project's own
		cmd := r.gitCommand(ctx, slices.Concat([]string{"--no-replace-objects", "-c", "core.commitGraph=false"}, args)...)
		cmd.Env = append(cmd.Env, "GIT_OBJECT_DIRECTORY="+objects, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+quotePath(s.path(objectsDir)))
		return cmd
	}
	pack := []string{"pack-objects", "-q", "--non-empty", "--delta-base-offset"}
	entries, _ := os.ReadDir(objects + "/pack") // it has just been made
	for _, e := range entries {
		if filepath.Ext(e.Name()) == ".pack" {
			pack = append(pack, "--keep-pack="+e.Name())
		}
	}
	list, write := git("rev-list", "--objects", "--missing=allow-any", "--ignore-missing", "--stdin"), git(append(pack, objects+"/pack/pack")...)
	list.Stdin = strings.NewReader(strings.Join(slices.DeleteFunc(wanted, func(id string) bool { return !isObjectName(id) }), "\n") + "\n")
	names, err := gitOutput(list)
	if err != nil || names == "" {
		return err
	}
	write.Stdin = strings.NewReader(names + "\n")
	return runGit(write)
}

// linkReachableLFS adds the large files of what is checked out.
func (s *syncer) linkReachableLFS(ctx context.Context, r repo) error {
	if _, err := s.state.Stat(lfsDir); err != nil || !isObjectName(r.tip()) {
		return nil // there are none
	}
	const prefix = "oid sha256:"
	pointers, _ := r.git(ctx, "grep", "-h", "-I", "-E", "--no-color", "--no-line-number", "--no-column", "--no-textconv", "^"+prefix+"[0-9a-f]{64}$", r.tip()) // it fails if it finds none
	for line := range strings.SplitSeq(pointers, "\n") {
		if oid, ok := strings.CutPrefix(line, prefix); ok && isObjectName(oid) {
			name := lfsDir + "/objects/" + oid[:2] + "/" + oid[2:4] + "/" + oid
			if err := s.state.MkdirAll(parent(reachableDir + "/" + name)); err != nil {
				return err
			}
			if err := s.state.Link(name, s.state, reachableDir+"/"+name); err != nil && !errors.Is(err, os.ErrExist) && !errors.Is(err, os.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}
