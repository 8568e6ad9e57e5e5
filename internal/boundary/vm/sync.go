package vm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/vm/inside"
	"github.com/agent-room/room/internal/mirror"
	"github.com/agent-room/room/internal/text"
)

const (
	syncEvery     = 2 * time.Second
	spacePatience = 600 // heartbeats
)

// keepInSync spends at most a tenth of the machine's time on that.
func (m *machine) keepInSync() {
	for pause := syncEvery; ; {
		select {
		case <-m.failed.Done():
			return
		case <-m.files.Ended: // the sync finds out
		case <-time.After(pause):
		}
		began := time.Now()
		if _, err := m.request(false); err != nil {
			if !errors.Is(err, boundary.ErrFinished) {
				m.fail(err)
			}
			return
		}
		pause = min(max(syncEvery, 10*time.Since(began)), 15*syncEvery)
	}
}

// request syncs. The last one waits for space on the host, since the machine has the only copy of its work.
func (m *machine) request(last bool) (inside.Report, error) {
	m.asking.Lock()
	defer m.asking.Unlock()
	if m.finished {
		return inside.Report{}, boundary.ErrFinished
	}
	m.finished = last
	for beats := 1; ; beats++ {
		r, err := ask(m, inside.Request{Now: time.Now(), Last: last, CountKills: last && m.plan.Limits.Memory > 0})
		switch {
		case err != nil:
			m.end(err)
		case !last && r.Failure != "":
			m.warn("the machine's changes are not coming back: " + text.Line(r.Failure))
		case r.Failure == mirror.HostFull && m.awaitsSpace(beats):
			time.Sleep(inside.Heartbeat)
			continue
		}
		return r, err
	}
}

// warn says little, since the guest chooses the words.
func (m *machine) warn(trouble string) {
	const most = 5
	if tell := m.plan.Machine.Warn; tell != nil && !m.warned[trouble] && len(m.warned) < most {
		m.warned[trouble] = true
		tell(fmt.Sprintf("%.500s", trouble))
	}
}

// resumeIfFull reports whether QEMU had paused the machine for want of space on the host, and has it try again.
func (m *machine) resumeIfFull() bool {
	if !m.plan.vmm.emulates || !m.heard {
		return false
	}
	if status, _ := m.qmp.run(command{Execute: "query-status"}); status != "io-error" {
		return false
	}
	_, err := m.qmp.run(command{Execute: "cont"})
	return err == nil
}

func (m *machine) awaitsSpace(beats int) bool {
	m.warn(fmt.Sprintf("the host's disk is full, so the machine waits; free some space within %s, or its work since the last sync is lost", text.Duration(spacePatience*inside.Heartbeat)))
	return beats < spacePatience && !m.impatient.Load()
}

func notBack(failure string) error {
	return fmt.Errorf("the machine's last changes have not come back: %s", text.Line(failure))
}

func synced(r inside.Report, err error) error {
	if err == nil && r.Failure != "" {
		return notBack(r.Failure)
	}
	return err
}

func (m *machine) sync(ctx context.Context) error {
	done := make(chan error, 1)
	go func() { done <- synced(m.request(false)) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (m *machine) finish(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { m.impatient.Store(true) })()
	r, err := m.request(true)
	if m.memoryKills, err = r.MemoryKills, synced(r, err); err == nil && r.DiskFull {
		err = m.diskFull("some of what the room wrote may be cut short")
	}
	m.fail(boundary.ErrFinished)
	m.outcome = err
	return err
}
