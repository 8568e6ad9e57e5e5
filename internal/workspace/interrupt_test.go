package workspace

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/replay"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
	"github.com/agent-room/room/internal/workspace/unapplied"
)

// A countdown is a context that is cancelled once it has been looked at some number of times.
type countdown struct {
	context.Context
	cancel func()
	looks  atomic.Int64
}

func cancelledAfter(looks int64) *countdown {
	c := &countdown{}
	c.Context, c.cancel = context.WithCancel(context.Background())
	c.looks.Store(looks)
	return c
}

func (c *countdown) Err() error {
	if c.looks.Add(-1) < 0 {
		c.cancel()
	}
	return c.Context.Err()
}

const commitNothing = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m empty"

func TestAnInterruptionDoesNotHideUnappliedCommits(t *testing.T) {
	b := newBench(t)
	b.Must("git", "init", "-q")
	b.sync()
	b.inTree("rm .git/" + objects.AlternatesFile + "; " + commitNothing)
	w := b.open()
	defer w.Close()
	w.Config.Inside = func(context.Context, store.Job) error { return errors.New("there is no boundary") }
	for looks := int64(0); ; looks++ {
		ctx := cancelledAfter(looks)
		work, err := unapplied.Describe(ctx, w, func(names []string) string { return names[0] })
		if err == nil && !strings.HasPrefix(work, "unapplied commits") {
			t.Fatalf("interrupted after %d looks, it gives %q and no error", looks, work)
		} else if ctx.looks.Load() >= 0 {
			b.check(err)
			return
		}
	}
}

func TestADamagedRepositoryCountsAsWork(t *testing.T) {
	b := newBench(t)
	b.Must("git", "init", "-q")
	b.sync()
	for _, c := range [][2]string{{"rm .git/" + objects.AlternatesFile + "; " + commitNothing + "; rm .git/HEAD", "a repository"}, {"rm -rf .git", ""}} {
		b.inTree(c[0])
		w := b.open()
		work, err := unapplied.Describe(context.Background(), w, func(names []string) string { return names[0] })
		w.Close()
		if b.check(err); !strings.HasPrefix(work, c[1]) || c[1] == "" && work != "" {
			t.Errorf("after %s: got %q", c[0], work)
		}
	}
}

func TestRefsThatCannotBeListedCountAsWork(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root can list any folder")
	}
	b := newBench(t)
	b.Must("git", "init", "-q")
	b.sync()
	b.inTree("rm .git/" + objects.AlternatesFile + "; " + commitNothing)
	for _, dir := range []string{".git/refs", ".git/refs/heads"} {
		b.inTree("chmod 0 " + dir)
		w := b.open()
		work, err := unapplied.Describe(context.Background(), w, func(names []string) string { return names[0] })
		w.Close()
		b.inTree("chmod 700 " + dir)
		if b.check(err); !strings.HasPrefix(work, "a repository") {
			t.Errorf("without %s: got %q", dir, work)
		}
	}
}

func TestAnInterruptionDoesNotDropASubmodulesCommits(t *testing.T) {
	b := newBench(t)
	b.sync()
	b.inTree("git init -q sub; cd sub; " + commitNothing)
	w := b.open()
	defer w.Close()
	s, done := syncer.New(w, syncer.Options{})
	defer done()
	replay.DropSubmodule(cancelledAfter(0), s, store.Repo{GitState: &store.GitState{}, At: "sub/"})
	if !w.InTree("sub/.git") {
		t.Error("the room's repository is gone")
	}
}
