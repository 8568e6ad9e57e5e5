package replay

import (
	"context"
	"time"

	"github.com/agent-room/room/internal/update"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
	"github.com/agent-room/room/internal/xmaps"
)

// A gitUpdate is what a sync does to one of the room's repositories. It is a git.Writer that collects edits.
type gitUpdate struct {
	dir    string // of the .git, in the tree
	edits  []update.Edit
	record func() // notes the new base, once the edits have been made
}

// WriteFile adds an edit that writes a file of the .git.
func (u *gitUpdate) WriteFile(name string, data []byte) error {
	u.edits = append(u.edits, update.File(u.dir+"/"+name, string(data)))
	return nil
}

// Remove adds an edit that removes a file of the .git.
func (u *gitUpdate) Remove(name string) error {
	u.edits = append(u.edits, update.Edit{Action: update.Remove, Path: u.dir + "/" + name})
	return nil
}

// SetMtime sets the time of the file that the last edit writes.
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
	given := host.Refs
	c := p.checkouts[r.At]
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
	tip := git.ResolveHead(head, refs)
	unchanged := r.Unchanged(host) && !s.Afresh && len(p.unmerged) == 0
	headKept := c == nil || c.tip == tip && c.head == head
	switch {
	case p.stopped != nil && p.stopped.At == r.At:
		u.record = func() {
			r.Refs = given
			r.Onto = host.Tip()
		}
		if err := git.WriteRefs(&u, refs, next); err != nil {
			return u, err
		}
		err = planStoppedRebase(ctx, s, &u, p.stopped, host)
		return u, err
	case p.Stay != "" || unchanged && headKept: // only other refs move
		if p.Stay == "" {
			u.record = func() {
				r.Head = host.Head
				r.Refs = host.Refs
				r.Last = ""
				r.Agreed = ""
				r.Onto = ""
			}
		}
		err = addPack(ctx, s, &u, r, unseenTips(s, host), tip)
	default:
		if c == nil {
			c = followingCheckout(s, r, host, head, tip)
		} else {
			u.record = func() { recordReplayed(c, host, tip) }
		}
		// The commits of a branch that the room leaves go along, or get a branch of their own.
		if left := git.BranchOf(head); left != "" && c.head != head && (given[left] != "" || head == r.Head) {
			next[left] = given[left]
		}
		u.edits = append(u.edits, vacate(s, c, refs)...)
		keepIndexCopy(s, u.dir)
		moveBranch(s, c, p.checkouts[r.At] != nil, next)
		err = planHead(ctx, s, &u, c, host, p)
	}
	if err != nil {
		return u, err
	}
	err = git.WriteRefs(&u, refs, next)
	return u, err
}

// followingCheckout takes a repository in which the room has no work to the project's HEAD. Head and tip are the room's.
func followingCheckout(s *syncer.Pass, r store.Repo, host *git.Repository, head, tip string) *checkout {
	c := &checkout{History: &history.History{Repo: r, RoomHead: head, RoomTip: tip}, head: host.Head, tip: host.Tip()}
	if r.Unmoved(host) && tip == host.Tip() && !s.Afresh {
		c.head = head
	}
	if !git.SameBranch(c.head, head) && !git.SameBranch(head, r.Head) {
		s.Remark(r, "the room now follows the project's history, at "+git.ShortRef(host.Head))
	}
	return c
}

// recordReplayed notes the base of a repository whose work has been replayed from oldTip.
func recordReplayed(c *checkout, host *git.Repository, oldTip string) {
	c.SetBaseFrom(host)
	if c.tip == host.Tip() && c.tip != oldTip && oldTip != "" { // the project had all that the room's commits did
		xmaps.Mark(&c.Delivered, oldTip)
	}
}

// keepIndexCopy links a stopped room's index under another name, since it may be the only record of what was staged.
func keepIndexCopy(s *syncer.Pass, gitDir string) {
	if !s.Config.Running {
		_ = s.Tree.Remove(gitDir + "/index.before-sync")
		_ = s.Tree.Link(gitDir+"/index", s.Tree, gitDir+"/index.before-sync")
	}
}

// planHead adds to an update the HEAD and index of a checkout, and the objects that the room lacks for them.
func planHead(ctx context.Context, s *syncer.Pass, u *gitUpdate, c *checkout, host *git.Repository, p *Plan) error {
	index, needed, err := planRoomIndex(ctx, s, c, host, p)
	if err != nil {
		return err
	}
	if c.tip != c.RoomTip && c.tip != host.Tip() {
		needed = append(needed, c.tip)
	}
	if c.RoomTip != "" && c.tip != c.RoomTip {
		if err := u.WriteFile("ORIG_HEAD", []byte(c.RoomTip+"\n")); err != nil {
			return err
		}
	}
	if err := addPack(ctx, s, u, c.Repo, append(unseenTips(s, host), needed...), c.RoomTip, host.Tip()); err != nil {
		return err
	}
	return CheckOut(s.Workspace, c.Repo, u, c.head, index)
}
