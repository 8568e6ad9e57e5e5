package workspace

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/safefs"
)

// Limits on taking commits out of a room.
const (
	maxPack = "2147483648"
	// A few bytes of a pack can stand for any number. Git streams a large file, so this leaves out no honest pack.
	maxObject = "1g"
	packTime  = 10 * time.Minute
)

// A Commit is one of the room's that the project does not have.
type Commit struct {
	ID        string `json:"id"`
	Subject   string `json:"subject"`
	Submodule string `json:"submodule,omitempty"`
}

// A history is what one of the room's repositories has committed, checked and copied into a repository of ours.
type history struct {
	repo
	bare              bare
	roomHead, roomTip string
	projectTip        string // the project's HEAD when the commits were listed
	roomRefs          map[string]string
	commits           []Commit          // oldest first
	since             []string          // the project's commits at which those end
	net               []treeChange      // what they change in all
	touched           []treeChange      // and what any of them does
	originals         map[string]string // after cleanHistory, the room's commit for each tip that it has rewritten
}

// known lists the commits that the project has had.
func (r repo) known() []string {
	return slices.DeleteFunc(slices.Concat(sortedKeys(r.Tips), sortedKeys(r.Delivered)), func(tip string) bool {
		return !isObjectName(tip) || r.Offered[tip] && !r.Delivered[tip]
	})
}

// shared is known without the commits that the project has only under other names.
func (r repo) shared() []string {
	return slices.DeleteFunc(r.known(), func(commit string) bool { return !r.Tips[commit] && commit != r.Last })
}

// history takes the commits that the room has checked out, and with all those of its other branches too.
func (w *Workspace) history(ctx context.Context, r repo, all bool) (h *history, err error) {
	h = &history{repo: r}
	if h.roomHead, h.roomRefs, err = w.roomRefs(ctx, r); err != nil {
		return nil, err
	}
	var tips []string
	if h.roomTip = resolve(h.roomHead, h.roomRefs); isObjectName(h.roomTip) {
		tips = append(tips, h.roomTip)
	} else {
		h.roomTip = ""
	}
	if all {
		h.roomRefs = w.withStashes(r, h.roomRefs)
		for _, name := range r.stranded(h.roomHead, h.roomRefs) {
			tips = append(tips, h.roomRefs[name])
		}
	}
	if r.gitDir != "" {
		if h.projectTip = r.valueOf(ctx, "HEAD"); !r.Tips[h.projectTip] {
			if err := w.borrowObjects(ctx, r.Project); err != nil {
				return nil, err
			}
		}
	}
	if h.bare, err = w.takeObjects(ctx, r, tips); err != nil || h.roomTip == "" {
		return h, err
	}
	if objectType, _ := gitOutput(h.bare.git(ctx, "cat-file", "-t", h.roomTip)); objectType != "commit" {
		return nil, errors.New("its HEAD is not a commit")
	}
	return h, h.list(ctx)
}

// list finds the commits that neither the base nor the project's HEAD has.
func (h *history) list(ctx context.Context) error {
	h.since = commitsOf(h.roomBase(), h.projectBase(), h.projectTip)
	start := ""
	for _, base := range commitsOf(h.roomBase(), h.tip()) {
		if start == "" {
			start, _ = gitOutput(h.bare.git(ctx, "merge-base", base, h.roomTip)) // they may have none
		}
	}
	tips := []string{h.roomTip}
	list, err := h.bare.walk(ctx, tips, h.since, "log", "--reverse", "--topo-order", "-z", "--format=%H %s")
	for line := range strings.SplitSeq(list, "\x00") {
		if id, subject, ok := strings.Cut(line, " "); ok {
			h.commits = append(h.commits, Commit{id, subject[:min(len(subject), 200)], h.name()})
		}
	}
	if err != nil || len(h.commits) == 0 {
		return err
	}
	raw, err := h.bare.walk(ctx, tips, h.since, "log", "-z", "--format=", "--raw", "--root", "--no-merges", "--no-renames", "--no-abbrev")
	var netErr error
	h.net, netErr = h.bare.compare(ctx, start, h.roomTip)
	h.touched = append(parseRaw(raw), h.net...)
	return cmp.Or(err, netErr)
}

// takeObjects gives a repository of ours that has all that the tips reach. Git reads the room's objects
// behind a boundary and sends a pack, in which host git checks every object as it would from a stranger.
func (w *Workspace) takeObjects(ctx context.Context, r repo, tips []string) (bare, error) {
	name := fmt.Sprintf("%.8x", sha256.Sum256([]byte(r.at)))
	checkedFile := historyDir + "/" + name + "/checked"
	checked, _ := w.state.ReadFile(checkedFile, maxRefs)
	complete := !slices.ContainsFunc(tips, func(tip string) bool { return !r.Tips[tip] && !strings.Contains(string(checked), tip) })
	if !complete {
		if err := w.state.RemoveAll(historyDir + "/" + name); err != nil {
			return bare{}, err
		}
	}
	b, err := w.openBare(name, r.hashSize())
	if shallow, missing := os.ReadFile(filepath.Join(r.commonDir, "shallow")); err == nil && missing == nil && r.commonDir != "" {
		err = w.state.WriteFile(historyDir+"/"+name+"/shallow", shallow)
	}
	if err != nil || complete {
		return b, err
	}
	objects, err := scanAll(ctx, w.tree, w.gitOf(r)+"/objects")
	if err != nil {
		return b, err
	}
	for name, it := range objects.items {
		if !it.Mode.IsDir() && !it.Mode.IsRegular() { // git would wait on a FIFO for ever
			return b, fmt.Errorf("%s is not a regular file", name)
		}
	}
	if err := w.receiveChecked(ctx, r, b, tips); err != nil {
		return b, err
	}
	if err := w.state.WriteFile(checkedFile, []byte(strings.Join(tips, "\n"))); err != nil {
		return b, err
	}
	return w.openBare(name, r.hashSize())
}

// receiveChecked fills an empty repository with what the tips reach, and leaves it borrowing only the objects that the room sees.
// So commits that name any other object of the project's are refused, and no replay or apply can fetch that for the room.
func (w *Workspace) receiveChecked(ctx context.Context, r repo, b bare, tips []string) error {
	seen, err := w.seenObjects(ctx)
	if err != nil {
		return err
	}
	if _, err := makeBare(b.dir, r.hashSize(), seen); err != nil {
		return err
	}
	borrowed := slices.DeleteFunc(sortedKeys(r.Tips), func(tip string) bool { return !isObjectName(tip) })
	if err := w.receivePack(ctx, r, b, seen, revisions(append(commitsOf(r.Agreed), tips...), borrowed)); err != nil {
		return err
	}
	for _, tip := range tips {
		if !b.has(ctx, tip) {
			return fmt.Errorf("the room's git does not have %s", tip)
		}
	}
	_, err = b.walk(ctx, tips, borrowed, "rev-list", "--objects", "--quiet")
	return err
}

func (w *Workspace) receivePack(ctx context.Context, r repo, b bare, seen string, revisions io.Reader) error {
	ctx, cancel := context.WithTimeoutCause(ctx, packTime, errors.New("the room's git took more than ten minutes to send them"))
	defer cancel()
	reader, writer := io.Pipe()
	job := w.gitJob(r, b, seen, "git -c core.commitGraph=false rev-list --objects --ignore-missing --stdin | git pack-objects -q --stdout")
	job.Stdin, job.Stdout = revisions, writer
	sent := make(chan error, 1)
	go func() {
		sent <- w.config.Inside(ctx, job)
		writer.Close()
	}()
	cmd := b.git(ctx, "index-pack", "--stdin", "--fsck-objects", "--max-input-size="+maxPack)
	cmd.Stdin, cmd.WaitDelay = reader, time.Second
	cmd.Env = append(cmd.Env, "GIT_ALLOC_LIMIT="+maxObject)
	err := runGit(cmd)
	reader.Close()
	defer time.AfterFunc(time.Second, cancel).Stop() // it has nothing more to do
	if sendErr := <-sent; err != nil && strings.Contains(err.Error(), "early EOF") {
		return cmp.Or(sendErr, err)
	}
	return err
}

// unseen lists the files that the commits hold otherwise than the room's tree, which is what a diff
// shows: in the end, or for a while if they then take the change back.
func (w *Workspace) unseen(ctx context.Context, h *history, changes []Change) []string {
	seen, listed := map[string]bool{}, map[string]bool{}
	for _, c := range changes {
		listed[c.Path] = true
	}
	for _, c := range h.net {
		name, b := h.at+c.Path, parseBlob(c.New)
		seen[c.Path] = w.sameBlob(ctx, h.repo, w.view(), name, b) && (listed[name] || w.sameBlob(ctx, h.repo, w.host, name, b))
	}
	names := map[string]bool{}
	for _, c := range h.touched {
		if !seen[c.Path] {
			names[h.at+c.Path] = true
		}
	}
	return sortedKeys(names)
}

// takenIn lists the user's uncommitted files, as the base has them, that the commits hold or have changed further.
func (w *Workspace) takenIn(ctx context.Context, h *history) ([]string, error) {
	moved, err := h.bare.compare(ctx, h.projectBase(), h.projectTip)
	if err != nil {
		return nil, err
	}
	since := map[string]blob{}
	for _, c := range moved {
		since[c.Path] = parseBlob(c.New)
	}
	var paths []string
	first := map[string]bool{}
	for _, c := range slices.Backward(h.touched) { // the net changes, and then the commits from the oldest on
		if first[c.Path] || strings.HasPrefix(c.Old, gitlink) || strings.HasPrefix(c.New, gitlink) {
			continue
		}
		first[c.Path] = true
		committed, hasMoved := since[c.Path]
		if !w.baseIs(ctx, h.repo, c.Path, parseBlob(c.Old)) && (!hasMoved || !w.baseIs(ctx, h.repo, c.Path, committed)) {
			paths = append(paths, c.Path)
		}
	}
	if base := h.roomBase(); len(paths) > 0 && base != "" { // after an amend, the commits set out from another
		committed, err := h.bare.objects(h.repo).Entries(ctx, base)
		if err != nil {
			return nil, err
		}
		paths = slices.DeleteFunc(paths, func(path string) bool { return w.baseIs(ctx, h.repo, path, parseBlob(committed[path])) })
	}
	filters, err := w.filtersAt(ctx, h.repo, paths)
	tracked, trackedErr := w.trackedAt(ctx, prefixed(h.at, sortedKeys(filters)))
	paths = slices.DeleteFunc(paths, func(path string) bool { // only its filter could tell whether such a file is edited
		return filters[path] != "" && filters[path] != "lfs" && tracked[h.at+path]
	})
	slices.Sort(paths)
	return prefixed(h.at, paths), errors.Join(err, trackedErr)
}

func prefixed(prefix string, names []string) []string {
	all := make([]string, len(names))
	for i, name := range names {
		all[i] = prefix + name
	}
	return all
}

// baseIs reports whether the base has a blob as its file at a path of a repository.
func (w *Workspace) baseIs(ctx context.Context, r repo, path string, b blob) bool {
	e, known := w.Files[r.at+path]
	base := e.file()
	switch {
	case !known && w.traits.Sparse && !w.hasFile(r.at+path): // the room has the project's own
		return w.sameBlob(ctx, r, w.host, r.at+path, b)
	case base.Kind != b.kind:
		return false
	case base.Kind == absent || base.id() == b.id:
		return true
	}
	if s, err := w.openStored(base); err == nil {
		defer s.Close()
		return r.readsAs(s, b)
	}
	current, _, _ := holds(w.host, r.at+path, base, e.Host)
	return current && w.sameBlob(ctx, r, w.host, r.at+path, b)
}

// sameBlob reports whether a file is a blob: as it is, with git's line ends, or as a pointer of Git LFS.
func (w *Workspace) sameBlob(ctx context.Context, r repo, dir safefs.Reader, name string, b blob) bool {
	if state := w.Subs[name]; state != nil && b.kind != absent {
		head, refs, _ := w.roomRefs(ctx, repo{gitState: state, at: name + "/"})
		return resolve(head, refs) == b.id
	}
	return r.isBlob(dir, name, b)
}

// isBlob is sameBlob for a path that is no submodule.
func (r repo) isBlob(dir safefs.Reader, name string, b blob) bool {
	s, err := openChange(dir, name)
	if err != nil {
		return b.kind == absent
	}
	defer s.Close()
	return r.readsAs(s, b)
}

// readsAs is sameBlob for a file that is open.
func (r repo) readsAs(s source, b blob) bool {
	var text bytes.Buffer
	raw, lfs := newHash(r.hashSize()), sha256.New()
	raw.Write(blobHeader(s.Size))
	out := io.MultiWriter(raw, lfs)
	if s.Size <= maxBase {
		out = io.MultiWriter(out, &text)
	}
	if _, err := io.CopyN(out, s, s.Size); err != nil || kindOf(s.Mode) != b.kind {
		return false
	}
	pointer := fmt.Sprintf(lfsPointerFormat, lfs.Sum(nil), s.Size)
	return hex.EncodeToString(raw.Sum(nil)) == b.id || r.blobID([]byte(pointer)) == b.id ||
		text.Len() > 0 && r.blobID(bytes.ReplaceAll(text.Bytes(), []byte("\r\n"), []byte("\n"))) == b.id
}

func (r repo) blobID(data []byte) string {
	sum := newHash(r.hashSize())
	sum.Write(blobHeader(int64(len(data))))
	sum.Write(data)
	return hex.EncodeToString(sum.Sum(nil))
}
