package state

import (
	"errors"
	"os"
	"testing"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/mode"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPlace(t *testing.T) Place {
	root := t.TempDir()
	return Place{Home: t.TempDir(), State: t.TempDir(), Project: git.Project{Root: root}, Dir: root}
}

func TestASupervisorYieldsTheStateAndStaysRunning(t *testing.T) {
	r := newPlace(t).Named(Main)
	supervisor, err := Create(t.Context(), r.Folder)
	must(t, err)
	must(t, supervisor.MarkRunning())
	if _, err := TryAcquire(r.Folder); !errors.Is(err, ErrBusy) {
		t.Fatalf("during the start: %v", err)
	}

	supervisor.Yield()
	other, err := TryAcquire(r.Folder)
	must(t, err)
	if err := other.MarkRunning(); !other.Running() || !errors.Is(err, ErrBusy) {
		t.Errorf("during the run: running is %v, and a second supervisor gets %v", other.Running(), err)
	}
	other.Close()

	must(t, supervisor.Resume(t.Context()))
	supervisor.Close()
	if running, err := r.Running(t.Context()); running || err != nil {
		t.Errorf("after the run: %v, %v", running, err)
	}
}

func TestARoomIsBusyUntilItsContainerHasGone(t *testing.T) {
	r := newPlace(t).Named(Main)
	must(t, os.MkdirAll(r.Path(EngineDir, "container"), 0o700))
	reaper, err := statefile.TryLockDir(r.Path(EngineDir, "container"))
	must(t, err)
	if _, err := TryAcquire(r.Folder); !errors.Is(err, ErrBusy) {
		t.Errorf("got %v", err)
	}
	reaper.Close()
	lock, err := TryAcquire(r.Folder)
	must(t, err)
	lock.Close()
}

func TestEraseUnfinishedTakesOnlyWhatAKilledStartLeft(t *testing.T) {
	p := newPlace(t)
	for _, name := range []string{"made", "starting", "killed"} {
		r := p.Named(name)
		lock, err := Create(t.Context(), r.Folder)
		must(t, err)
		defer lock.Close()
		if name == "made" {
			must(t, r.Save(r.NewRecord(policy.Daily, mode.Default)))
		}
		if name != "starting" {
			lock.Close()
		}
	}
	p.EraseUnfinished()
	for name, want := range map[string]bool{"made": true, "starting": true, "killed": false} {
		if got := exists(p.Named(name).Folder); got != want {
			t.Errorf("%s: its folder exists is %v", name, got)
		}
	}
}
