package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/update"
	"github.com/agent-room/room/internal/workspace/rebase"
)

// A gitWriter is a .git that is being written: a folder, or the edits for one.
type gitWriter interface {
	WriteFile(name string, data []byte) error
	Remove(name string) error
	SetMtime(name string, mtime time.Time) error
}

// A gitUpdate is what a sync does to one of the room's repositories. It is a gitWriter.
type gitUpdate struct {
	dir    string // of the .git, in the tree
	edits  []update.Edit
	record func() // notes the new base, once the edits have been made
}

func (u *gitUpdate) WriteFile(name string, data []byte) error {
	u.edits = append(u.edits, update.File(u.dir+"/"+name, string(data)))
	return nil
}

func (u *gitUpdate) Remove(name string) error {
	u.edits = append(u.edits, update.Edit{Action: update.Remove, Path: u.dir + "/" + name})
	return nil
}

// SetMtime is for the file that has just been written.
func (u *gitUpdate) SetMtime(_ string, mtime time.Time) error {
	u.edits[len(u.edits)-1].Time = mtime
	return nil
}

// planGit moves each ref that the room has left alone, and takes its HEAD and index where a replay says.
func (s *syncer) planGit(ctx context.Context, r repo, host *repository, p *replay) (u gitUpdate, err error) {
	head, refs, err := s.roomRefs(ctx, r)
	if err != nil {
		return u, err
	}
	u = gitUpdate{dir: s.gitOf(r), record: func() { r.follow(host) }}
	given, c := host.refs, p.checkouts[r.at]
	if p.stay != "" {
		given = cloneMap(given)
		if branch := branchOf(r.Head); branch != "" {
			given[branch] = r.Refs[branch]
		}
		u.record = func() { r.Refs = given }
	}
	next := s.mergeRefs(r, head, refs, given)
	if err := s.lendObjects(r, &u); err != nil {
		return u, err
	}
	unseen := s.unseenTips(host)
	switch tip := resolve(head, refs); {
	case p.stopped != nil && p.stopped.at == r.at:
		u.record = func() { r.Refs, r.Onto = given, host.tip() }
		return u, errors.Join(writeRefs(&u, refs, next), s.planStoppedRebase(ctx, &u, p.stopped, host))
	case p.stay == "" && r.unchanged(host) && !s.afresh && len(p.unmerged) == 0 && (c == nil || c.tip == tip && c.head == head):
		u.record = func() { r.Head, r.Refs, r.Last, r.Agreed, r.Onto = host.head, host.refs, "", "", "" }
		fallthrough
	case p.stay != "":
		return u, errors.Join(s.addPack(ctx, &u, r, unseen, tip), writeRefs(&u, refs, next))
	case c == nil:
		c = &checkout{history: &history{repo: r, roomHead: head, roomTip: tip}, head: host.head, tip: host.tip()}
		if r.unmoved(host) && tip == host.tip() && !s.afresh {
			c.head = head
		}
		if !sameBranch(c.head, head) && !sameBranch(head, r.Head) {
			s.remark(r, "the room now follows the project's history, at "+shortRef(host.head))
		}
	default:
		u.record = func() {
			if r.follow(host); c.tip == host.tip() && c.tip != tip && tip != "" { // the project had all that its commits did
				mark(&r.Delivered, tip)
			}
		}
	}
	if left := branchOf(head); c.head != head && (given[left] != "" || head == r.Head) && left != "" { // its commits go along, or get a branch of their own
		next[left] = given[left]
	}
	u.edits = append(u.edits, s.vacate(c, refs)...)
	if !s.config.Running { // it may be the only record of what the room had staged
		_ = s.tree.Remove(u.dir + "/index.before-sync")
		_ = s.tree.Link(u.dir+"/index", s.tree, u.dir+"/index.before-sync")
	}
	s.moveBranch(c, p.checkouts[r.at] != nil, next)
	index, objects, err := s.planRoomIndex(ctx, c, host, p)
	if err != nil {
		return u, err
	}
	if c.tip != c.roomTip && c.tip != host.tip() {
		objects = append(objects, c.tip)
	}
	if c.roomTip != "" && c.tip != c.roomTip {
		err = u.WriteFile("ORIG_HEAD", []byte(c.roomTip+"\n"))
	}
	return u, errors.Join(err, s.addPack(ctx, &u, r, append(unseen, objects...), c.roomTip, host.tip()), s.checkOut(r, &u, c.head, index), writeRefs(&u, refs, next))
}

// mergeRefs gives the room's refs with those that it has left alone as the project now gives them. None moves under its feet.
func (s *syncer) mergeRefs(r repo, head string, refs, given map[string]string) map[string]string {
	next := maps.Clone(refs)
	for _, names := range []map[string]string{r.Refs, given} {
		for name := range names {
			if refs[name] == r.Refs[name] {
				next[name] = given[name]
			}
		}
	}
	inUse := []string{head}
	for _, t := range s.linkedTrees() {
		if t.at == r.at {
			inUse = append(inUse, readLine(s.tree, t.admin+"/HEAD"))
		}
	}
	for _, head := range inUse {
		if branch := branchOf(head); branch != "" {
			next[branch] = refs[branch]
		}
	}
	return next
}

// vacate takes the room's linked work trees off the branch of a checkout. Their files stay as they are, so if the branch
// moved under one, its next commit would take back all that the branch had gained.
func (s *syncer) vacate(c *checkout, refs map[string]string) (edits []update.Edit) {
	branch := branchOf(c.head)
	for _, t := range s.linkedTrees() {
		if t.at == c.at && c.head != c.roomHead && isObjectName(refs[branch]) && readLine(s.tree, t.admin+"/HEAD") == c.head {
			edits = append(edits, update.File(t.admin+"/HEAD", refs[branch]+"\n"))
			s.remark(c.repo, fmt.Sprintf("the room is now on %.100s, so its work tree %.300s has left that branch and stays at its commit", shortRef(branch), t.path))
		}
	}
	return edits
}

// moveBranch points the branch of a checkout at its commit. Commits of the room's that this would leave behind get a ref,
// unless they have been replayed.
func (s *syncer) moveBranch(c *checkout, replayed bool, next map[string]string) {
	branch := branchOf(c.head)
	displaced := next[branch]
	if branch != "" {
		next[branch] = c.tip
	}
	for _, tip := range slices.Compact([]string{c.roomTip, displaced}) {
		if tip == c.roomTip && replayed && c.isNew(tip) && c.tip == c.projectTip && c.tip != tip {
			next[appliedRefs+tip[:12]] = tip // the project has what they come to, and only the room the steps
		}
		if !c.isNew(tip) || tip == c.tip || tip == c.roomTip && replayed || slices.Contains(slices.Collect(maps.Values(next)), tip) {
			continue
		}
		ref := branches + "room-kept-" + tip[:12]
		if tip == c.roomTip && s.afresh { // they have been exported or pushed
			ref = appliedRefs + tip[:12]
		}
		next[ref] = tip
		s.remark(c.repo, "commits of the room's that do not continue the project's are kept in it as "+ref)
	}
}

// unseenTips lists what a room must be sent of the project's. One that is not running gets that with the borrowed objects.
func (s *syncer) unseenTips(host *repository) []string {
	if !s.config.Running {
		return nil
	}
	tips := host.tips()
	for _, c := range host.staged {
		if b := parseBlob(c.New); b.kind.isFile() {
			tips = append(tips, b.id)
		}
	}
	return tips
}

// addPack gives the room's repository what some objects lead to, less what some commits that it has do.
func (s *syncer) addPack(ctx context.Context, u *gitUpdate, r repo, objects []string, known ...string) error {
	if len(objects) == 0 {
		return nil
	}
	if s.config.Running { // it has only what it has been given so far
		known = append((&repository{head: r.Head, refs: r.Refs}).tips(), known[0])
	}
	b, err := s.takeObjects(ctx, r, nil)
	if err != nil {
		return err
	}
	list, err := b.walk(ctx, objects, commitsOf(known...), "rev-list", "--objects", "--no-object-names", "--missing=allow-any")
	if err != nil || list == "" {
		return err
	}
	if _, err := s.staging(); err != nil {
		return err
	}
	name, err := b.objects(r).Git(ctx, list+"\n", "pack-objects", "-q", s.path(scratchDir+"/pack"))
	if err != nil {
		return err
	}
	var edits []update.Edit
	for _, part := range []string{".pack", ".idx"} { // git finds a pack by its index, so that goes last
		file := s.path(scratchDir + "/pack-" + name + part)
		info, err := os.Stat(file)
		if err != nil {
			return err
		}
		edits = append(edits, update.Edit{
			Action: update.Write, Path: u.dir + "/objects/pack/" + filepath.Base(file), Mode: 0o644, Size: info.Size(), // gVisor could not map a read-only one
			Open: func() (io.ReadCloser, error) { return os.Open(file) },
		})
	}
	u.edits = append(edits, u.edits...)
	return nil
}

// planRoomIndex gives the file of the index for a checkout, and the objects in it that the room lacks. That is the project's
// index, with the room's commits and with what the room has staged in files that the replay leaves alone.
func (s *syncer) planRoomIndex(ctx context.Context, c *checkout, host *repository, p *replay) (file string, objects []string, err error) {
	if c.bare.dir == "" { // the room has no work here
		return host.indexFile, nil, nil
	}
	committed, err := c.bare.compare(ctx, host.tip(), c.tip)
	if err != nil {
		return "", nil, err
	}
	replayed, err := c.bare.compare(ctx, c.roomTip, c.tip)
	if err != nil {
		return "", nil, err
	}
	projectIndex, _ := os.ReadFile(host.indexFile) // a new repository has none
	project := c.indexByPath(projectIndex)
	entries := s.roomsEntries(c, project, host)
	for _, change := range replayed {
		delete(entries, change.Path)
	}
	for _, change := range committed {
		if _, staged := entries[change.Path]; !staged {
			entries[change.Path] = change.New
		}
	}
	stages, err := s.unmergedStages(p, c.repo, c.bare.objects(c.repo), func(path string) bool { return project[path] != "" || entries[path] != "" })
	if err != nil {
		return "", nil, err
	}
	for _, stage := range stages {
		objects = append(objects, parseBlob(stage.Entry).id)
	}
	file, err = s.editedIndex(ctx, c, host, entries, stages)
	return file, objects, err
}

// roomsEntries gives the room's index where it differs from the project's, other than by what the user has staged or unstaged.
func (s *syncer) roomsEntries(c *checkout, project map[string]string, host *repository) map[string]string {
	data, _ := s.tree.ReadFile(s.gitOf(c.repo)+"/index", maxIndex) // then nothing is staged
	room, entries := c.indexByPath(data), map[string]string{}
	if len(room) == 0 || project == nil {
		return entries
	}
	for _, index := range []map[string]string{room, project} {
		for path := range index {
			if room[path] != project[path] && room[path] != unmergedEntry {
				entries[path] = room[path]
			}
		}
	}
	for _, change := range host.staged {
		if room[change.Path] == change.Old {
			delete(entries, change.Path)
		}
	}
	for path, entry := range entries {
		old, wasStaged := c.Staged[path]
		info, _ := s.view().Stat(c.at + path)
		if intended := parseBlob(entry).id == c.blobID(nil) && info.Size > 0; intended || wasStaged && old == entry { // git add -N stages nothing
			delete(entries, path)
		}
	}
	return entries
}

// editedIndex gives a copy of the project's index with other entries, and with the stages of conflicts.
func (s *syncer) editedIndex(ctx context.Context, c *checkout, host *repository, entries map[string]string, stages []rebase.Stage) (string, error) {
	if len(entries)+len(stages) == 0 {
		return host.indexFile, nil
	}
	staging, err := s.staging()
	if err != nil {
		return "", err
	}
	if err := errors.Join(staging.RemoveAll("index"), copyGitFile(host.indexFile, staging, "index", func([]byte) {})); err != nil {
		return "", err
	}
	var unmerged strings.Builder
	for _, stage := range stages {
		entries[stage.Path] = ""
		unmerged.WriteString(stage.Entry + " " + stage.Number + "\t" + stage.Path + "\x00")
	}
	var sparse strings.Builder
	for path, entry := range entries {
		if entry != "" && s.outsideSparse(host, c.at+path) && !s.inTree(c.at+path) {
			sparse.WriteString(path + "\x00")
		}
	}
	file := s.path(scratchDir + "/index")
	for _, edit := range [][2]string{{c.bare.objects(c.repo).IndexInfo(entries) + unmerged.String(), "-z --index-info"}, {sparse.String(), "--skip-worktree -z --stdin"}} {
		if edit[0] == "" {
			continue
		}
		cmd, err := c.gitWithoutFilters(ctx, "", strings.Fields("-c core.splitIndex=false -c index.sparse=false update-index "+edit[1])...)
		if err != nil {
			return "", err
		}
		cmd.Env, cmd.Stdin = append(cmd.Env, "GIT_INDEX_FILE="+file, "GIT_OBJECT_DIRECTORY="+c.bare.dir+"/objects"), strings.NewReader(edit[0])
		if err := runGit(cmd); err != nil {
			return "", err
		}
	}
	return file, nil
}

// outsideSparse reports whether a path is in a folder that the project's sparse checkout leaves out.
func (w *Workspace) outsideSparse(host *repository, name string) bool {
	_, err := w.host.Stat(parent(name))
	return err != nil && host.get("core.sparsecheckout") == "true"
}
