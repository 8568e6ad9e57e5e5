package replay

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
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/rebase"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
	"github.com/agent-room/room/internal/xmaps"
)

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
func planGit(ctx context.Context, s *syncer.Pass, r store.Repo, host *git.Repository, p *Plan) (u gitUpdate, err error) {
	head, refs, err := history.RoomRefs(ctx, s.Workspace, r)
	if err != nil {
		return u, err
	}
	u = gitUpdate{dir: s.GitDirOf(r), record: func() { r.SetBaseFrom(host) }}
	given, c := host.Refs, p.checkouts[r.At]
	if p.Stay != "" {
		given = xmaps.CloneMap(given)
		if branch := git.BranchOf(r.Head); branch != "" {
			given[branch] = r.Refs[branch]
		}
		u.record = func() { r.Refs = given }
	}
	next := mergeRefs(s, r, head, refs, given)
	if err := objects.WriteAlternates(s.Workspace, r, &u); err != nil {
		return u, err
	}
	unseen := unseenTips(s, host)
	switch tip := git.ResolveHead(head, refs); {
	case p.stopped != nil && p.stopped.At == r.At:
		u.record = func() { r.Refs, r.Onto = given, host.Tip() }
		return u, errors.Join(git.WriteRefs(&u, refs, next), planStoppedRebase(ctx, s, &u, p.stopped, host))
	case p.Stay == "" && r.Unchanged(host) && !s.Afresh && len(p.unmerged) == 0 && (c == nil || c.tip == tip && c.head == head):
		u.record = func() { r.Head, r.Refs, r.Last, r.Agreed, r.Onto = host.Head, host.Refs, "", "", "" }
		fallthrough
	case p.Stay != "":
		return u, errors.Join(addPack(ctx, s, &u, r, unseen, tip), git.WriteRefs(&u, refs, next))
	case c == nil:
		c = &checkout{History: &history.History{Repo: r, RoomHead: head, RoomTip: tip}, head: host.Head, tip: host.Tip()}
		if r.Unmoved(host) && tip == host.Tip() && !s.Afresh {
			c.head = head
		}
		if !git.SameBranch(c.head, head) && !git.SameBranch(head, r.Head) {
			s.Remark(r, "the room now follows the project's history, at "+git.ShortRef(host.Head))
		}
	default:
		u.record = func() {
			if r.SetBaseFrom(host); c.tip == host.Tip() && c.tip != tip && tip != "" { // the project had all that its commits did
				xmaps.Mark(&r.Delivered, tip)
			}
		}
	}
	if left := git.BranchOf(head); c.head != head && (given[left] != "" || head == r.Head) && left != "" { // its commits go along, or get a branch of their own
		next[left] = given[left]
	}
	u.edits = append(u.edits, vacate(s, c, refs)...)
	if !s.Config.Running { // it may be the only record of what the room had staged
		_ = s.Tree.Remove(u.dir + "/index.before-sync")
		_ = s.Tree.Link(u.dir+"/index", s.Tree, u.dir+"/index.before-sync")
	}
	moveBranch(s, c, p.checkouts[r.At] != nil, next)
	index, objects, err := planRoomIndex(ctx, s, c, host, p)
	if err != nil {
		return u, err
	}
	if c.tip != c.RoomTip && c.tip != host.Tip() {
		objects = append(objects, c.tip)
	}
	if c.RoomTip != "" && c.tip != c.RoomTip {
		err = u.WriteFile("ORIG_HEAD", []byte(c.RoomTip+"\n"))
	}
	return u, errors.Join(err, addPack(ctx, s, &u, r, append(unseen, objects...), c.RoomTip, host.Tip()), CheckOut(s.Workspace, r, &u, c.head, index), git.WriteRefs(&u, refs, next))
}

// mergeRefs gives the room's refs with those that it has left alone as the project now gives them. None moves under its feet.
func mergeRefs(s *syncer.Pass, r store.Repo, head string, refs, given map[string]string) map[string]string {
	next := maps.Clone(refs)
	for _, names := range []map[string]string{r.Refs, given} {
		for name := range names {
			if refs[name] == r.Refs[name] {
				next[name] = given[name]
			}
		}
	}
	inUse := []string{head}
	for _, t := range history.WorkTrees(s.Workspace) {
		if t.At == r.At {
			inUse = append(inUse, content.ReadLine(s.Tree, t.Admin+"/HEAD"))
		}
	}
	for _, head := range inUse {
		if branch := git.BranchOf(head); branch != "" {
			next[branch] = refs[branch]
		}
	}
	return next
}

// vacate takes the room's linked work trees off the branch of a checkout. Their files stay as they are, so if the branch
// moved under one, its next commit would take back all that the branch had gained.
func vacate(s *syncer.Pass, c *checkout, refs map[string]string) (edits []update.Edit) {
	branch := git.BranchOf(c.head)
	for _, t := range history.WorkTrees(s.Workspace) {
		if t.At == c.At && c.head != c.RoomHead && git.IsObjectName(refs[branch]) && content.ReadLine(s.Tree, t.Admin+"/HEAD") == c.head {
			edits = append(edits, update.File(t.Admin+"/HEAD", refs[branch]+"\n"))
			s.Remark(c.Repo, fmt.Sprintf("the room is now on %.100s, so its work tree %.300s has left that branch and stays at its commit", git.ShortRef(branch), t.Location))
		}
	}
	return edits
}

// moveBranch points the branch of a checkout at its commit. Commits of the room's that this would leave behind get a ref,
// unless they have been replayed.
func moveBranch(s *syncer.Pass, c *checkout, replayed bool, next map[string]string) {
	branch := git.BranchOf(c.head)
	displaced := next[branch]
	if branch != "" {
		next[branch] = c.tip
	}
	for _, tip := range slices.Compact([]string{c.RoomTip, displaced}) {
		if tip == c.RoomTip && replayed && c.IsNew(tip) && c.tip == c.ProjectTip && c.tip != tip {
			next[git.AppliedRefs+tip[:12]] = tip // the project has what they come to, and only the room the steps
		}
		if !c.IsNew(tip) || tip == c.tip || tip == c.RoomTip && replayed || slices.Contains(slices.Collect(maps.Values(next)), tip) {
			continue
		}
		ref := git.BranchPrefix + "room-kept-" + tip[:12]
		if tip == c.RoomTip && s.Afresh { // they have been exported or pushed
			ref = git.AppliedRefs + tip[:12]
		}
		next[ref] = tip
		s.Remark(c.Repo, "commits of the room's that do not continue the project's are kept in it as "+ref)
	}
}

// unseenTips lists what a room must be sent of the project's. One that is not running gets that with the borrowed objects.
func unseenTips(s *syncer.Pass, host *git.Repository) []string {
	if !s.Config.Running {
		return nil
	}
	tips := host.Tips()
	for _, c := range host.Staged {
		if b := git.ParseBlob(c.New); b.Kind.IsFile() {
			tips = append(tips, b.Id)
		}
	}
	return tips
}

// addPack gives the room's repository what some objects lead to, less what some commits that it has do.
func addPack(ctx context.Context, s *syncer.Pass, u *gitUpdate, r store.Repo, objects []string, known ...string) error {
	if len(objects) == 0 {
		return nil
	}
	if s.Config.Running { // it has only what it has been given so far
		known = append((&git.Repository{Head: r.Head, Refs: r.Refs}).Tips(), known[0])
	}
	b, err := history.TakeObjects(ctx, s.Workspace, r, nil)
	if err != nil {
		return err
	}
	list, err := b.Walk(ctx, objects, git.CommitsOf(known...), "rev-list", "--objects", "--no-object-names", "--missing=allow-any")
	if err != nil || list == "" {
		return err
	}
	if _, err := s.Staging(); err != nil {
		return err
	}
	name, err := store.RebaseRepo(b, r).Git(ctx, list+"\n", "pack-objects", "-q", s.Path(store.ScratchDir+"/pack"))
	if err != nil {
		return err
	}
	var edits []update.Edit
	for _, part := range []string{".pack", ".idx"} { // git finds a pack by its index, so that goes last
		file := s.Path(store.ScratchDir + "/pack-" + name + part)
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
func planRoomIndex(ctx context.Context, s *syncer.Pass, c *checkout, host *git.Repository, p *Plan) (file string, objects []string, err error) {
	if c.Bare.Dir == "" { // the room has no work here
		return host.IndexFile, nil, nil
	}
	committed, err := c.Bare.Compare(ctx, host.Tip(), c.tip)
	if err != nil {
		return "", nil, err
	}
	replayed, err := c.Bare.Compare(ctx, c.RoomTip, c.tip)
	if err != nil {
		return "", nil, err
	}
	projectIndex, _ := os.ReadFile(host.IndexFile) // a new repository has none
	project := c.IndexByPath(projectIndex)
	entries := roomsEntries(s, c, project, host)
	for _, change := range replayed {
		delete(entries, change.Path)
	}
	for _, change := range committed {
		if _, staged := entries[change.Path]; !staged {
			entries[change.Path] = change.New
		}
	}
	stages, err := unmergedStages(s, p, c.Repo, store.RebaseRepo(c.Bare, c.Repo), func(path string) bool { return project[path] != "" || entries[path] != "" })
	if err != nil {
		return "", nil, err
	}
	for _, stage := range stages {
		objects = append(objects, git.ParseBlob(stage.Entry).Id)
	}
	file, err = editedIndex(ctx, s, c, host, entries, stages)
	return file, objects, err
}

// roomsEntries gives the room's index where it differs from the project's, other than by what the user has staged or unstaged.
func roomsEntries(s *syncer.Pass, c *checkout, project map[string]string, host *git.Repository) map[string]string {
	data, _ := s.Tree.ReadFile(s.GitDirOf(c.Repo)+"/index", git.MaxIndex) // then nothing is staged
	room, entries := c.IndexByPath(data), map[string]string{}
	if len(room) == 0 || project == nil {
		return entries
	}
	for _, index := range []map[string]string{room, project} {
		for path := range index {
			if room[path] != project[path] && room[path] != git.UnmergedEntry {
				entries[path] = room[path]
			}
		}
	}
	for _, change := range host.Staged {
		if room[change.Path] == change.Old {
			delete(entries, change.Path)
		}
	}
	for path, entry := range entries {
		old, wasStaged := c.Staged[path]
		info, _ := s.View().Stat(c.At + path)
		if intended := git.ParseBlob(entry).Id == c.BlobID(nil) && info.Size > 0; intended || wasStaged && old == entry { // git add -N stages nothing
			delete(entries, path)
		}
	}
	return entries
}

// editedIndex gives a copy of the project's index with other entries, and with the stages of conflicts.
func editedIndex(ctx context.Context, s *syncer.Pass, c *checkout, host *git.Repository, entries map[string]string, stages []rebase.Stage) (string, error) {
	if len(entries)+len(stages) == 0 {
		return host.IndexFile, nil
	}
	staging, err := s.Staging()
	if err != nil {
		return "", err
	}
	if err := errors.Join(staging.RemoveAll("index"), git.CopyFile(host.IndexFile, staging, "index", func([]byte) {})); err != nil {
		return "", err
	}
	var unmerged strings.Builder
	for _, stage := range stages {
		entries[stage.Path] = ""
		unmerged.WriteString(stage.Entry + " " + stage.Number + "\t" + stage.Path + "\x00")
	}
	var sparse strings.Builder
	for path, entry := range entries {
		if entry != "" && history.OutsideSparse(s.Workspace, host, c.At+path) && !s.InTree(c.At+path) {
			sparse.WriteString(path + "\x00")
		}
	}
	file := s.Path(store.ScratchDir + "/index")
	for _, edit := range [][2]string{{store.RebaseRepo(c.Bare, c.Repo).IndexInfo(entries) + unmerged.String(), "-z --index-info"}, {sparse.String(), "--skip-worktree -z --stdin"}} {
		if edit[0] == "" {
			continue
		}
		cmd, err := c.CommandWithoutFilters(ctx, "", strings.Fields("-c core.splitIndex=false -c index.sparse=false update-index "+edit[1])...)
		if err != nil {
			return "", err
		}
		cmd.Env, cmd.Stdin = append(cmd.Env, "GIT_INDEX_FILE="+file, "GIT_OBJECT_DIRECTORY="+c.Bare.Dir+"/objects"), strings.NewReader(edit[0])
		if err := git.Run(cmd); err != nil {
			return "", err
		}
	}
	return file, nil
}
