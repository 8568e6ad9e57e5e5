package repair

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// Git flushes neither loose objects, nor refs, nor its index. After a power cut those that it wrote last are empty, and it
// refuses to work until someone has cleared them away.

// repairGit takes a repository of the room's back to the last state that has reached the disk. The files stay as they are, so
// what a lost commit held shows as uncommitted.
func repairGit(ctx context.Context, w *store.Workspace, r store.Repo) error {
	gitDir, err := w.Tree.Sub(w.GitDirOf(r))
	if err != nil {
		return nil // the room has removed it
	}
	defer gitDir.Close()
	l, err := scan.ListAll(ctx, gitDir, ".")
	if err != nil {
		return context.Cause(ctx)
	}
	g := &tornGit{git: gitDir, given: r, lost: map[string]bool{}}
	var emptyObjects, refs []string
	for name, it := range l.Items {
		id := strings.Replace(strings.TrimPrefix(name, "objects/"), "/", "", 1)
		switch {
		case !it.Mode.IsRegular():
		case strings.HasPrefix(name, "objects/") && git.IsObjectName(id) && it.Size == 0:
			emptyObjects = append(emptyObjects, name)
			g.lost[id] = true
		case strings.HasSuffix(name, ".lock"): // no git is running
			_ = gitDir.Remove(name)
		case name == "HEAD" || strings.HasPrefix(name, "refs/"):
			refs = append(refs, name)
		}
	}
	for _, name := range refs {
		if err := g.repairRef(name); err != nil && !scan.IsSkippable(err) {
			return err
		}
	}
	if index, present := l.Items["index"]; present && (index.Size == 0 || g.indexIsTorn(r.IDSize())) {
		if err := rebuildIndex(ctx, w, r, gitDir); err != nil && !scan.IsSkippable(err) {
			return err
		}
	}
	for _, name := range emptyObjects { // last, since they are how a repeat finds the rest
		_ = gitDir.Remove(name) // or git names it
	}
	return nil
}

// A tornGit is a .git, with the objects that are empty.
type tornGit struct {
	git   *safefs.Dir
	given store.Repo // as the room was last given it
	lost  map[string]bool
}

// repairRef gives a ref that is empty, or leads to a lost commit, the last whole value in its log, or else the one that the room
// was given. A branch that the room has made, and has checked out, starts from the project's commit again.
func (g *tornGit) repairRef(name string) error {
	data, err := g.git.ReadFile(name, relpath.MaxPath)
	value := strings.Trim(string(data), "\x00\n")
	if err != nil || value != "" && !g.lost[value] {
		return nil //nolint:nilerr // it is whole, or no ref of git's
	}
	head, _ := g.git.ReadFile("HEAD", relpath.MaxPath)
	switch {
	case name == "HEAD" && value == "": // its log does not say which branch it was on
		value = g.given.Head
	case name == "HEAD", strings.TrimSpace(string(head)) == git.SymbolicPrefix+name:
		value = cmp.Or(g.lastLogged(name), g.given.Refs[name], g.given.Tip())
	default:
		value = g.lastLogged(name)
	}
	if value == "" { // and a packed one shows again
		return g.git.Remove(name)
	}
	return g.git.WriteFile(name, []byte(value+"\n"))
}

// lastLogged gives the last commit in a ref's log that is not lost, or "".
func (g *tornGit) lastLogged(ref string) string {
	log, _ := g.git.ReadFile(path.Join("logs", ref), git.MaxRefs) // there may be none
	for _, line := range slices.Backward(strings.Split(string(log), "\n")) {
		before, rest, _ := strings.Cut(line, " ")
		after, _, _ := strings.Cut(rest, " ")
		for _, id := range []string{after, before} {
			if git.IsObjectName(id) && strings.Trim(id, "0") != "" && !g.lost[id] {
				return id
			}
		}
	}
	return ""
}

// indexIsTorn reports whether the index lacks a part, or may name a lost object.
func (g *tornGit) indexIsTorn(hashSize int) bool {
	index, err := g.git.ReadFile("index", git.MaxIndex)
	if err != nil || len(index) < hashSize {
		return err == nil
	}
	body, trailer := index[:len(index)-hashSize], index[len(index)-hashSize:]
	sum := git.NewHash(hashSize)
	sum.Write(body)
	unsummed := len(bytes.Trim(trailer, "\x00")) == 0 // as index.skipHash leaves it
	if unsummed && safefs.LacksPart(g.git, "index", int64(len(index))) {
		return true
	}
	if !unsummed && !bytes.Equal(sum.Sum(nil), trailer) {
		return true
	}
	return len(g.lost) > 0
}

// rebuildIndex gives a .git the index of its HEAD. Git reads the room's objects behind a boundary, with none of the room's settings.
func rebuildIndex(ctx context.Context, w *store.Workspace, r store.Repo, gitDir *safefs.Dir) error {
	head, refs, err := history.RoomRefs(ctx, w, r)
	tip := git.ResolveHead(head, refs)
	if err != nil || !git.IsObjectName(tip) {
		return errors.Join(context.Cause(ctx), gitDir.Remove("index"))
	}
	seen, err := objects.SeenDir(ctx, w)
	if err != nil {
		return err
	}
	b, err := history.EmptyBare(w, r)
	if err != nil {
		return err
	}
	var index bytes.Buffer
	job := history.NewJob(w, r, b, seen, `git read-tree "$0" && cat "$GIT_INDEX_FILE"`, tip)
	job.Env = append(job.Env, "GIT_INDEX_FILE=/tmp/index")
	job.Stdin = strings.NewReader("")
	job.Stdout = &history.LimitedWriter{Buffer: &index, Limit: git.MaxIndex}
	if w.Config.Inside(ctx, job) != nil { // git reset makes a new one
		return errors.Join(context.Cause(ctx), gitDir.Remove("index"))
	}
	return gitDir.WriteFile("index", index.Bytes())
}
