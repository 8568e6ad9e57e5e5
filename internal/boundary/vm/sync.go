package vm

import (
	"context"
	"fmt"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/remote"
	"github.com/agent-room/room/internal/boundary/vm/inside"
	"github.com/agent-room/room/internal/mirror"
	"github.com/agent-room/room/internal/text"
)

// spacePatience is for how many heartbeats a machine waits for space on the host.
const spacePatience = 600

// RequestSync implements remote.Guest. The last sync waits for space on the host, because the machine has the only copy
// of its work.
func (m *machine) RequestSync(last bool) (remote.Report, error) {
	for beats := 1; ; beats++ {
		r, err := ask(m, inside.Request{Now: time.Now(), Last: last, CountKills: last && m.plan.Limits.Memory > 0})
		if err != nil {
			m.end(err)
			return remote.Report{}, err
		}
		report := remote.Report{Failure: mirror.Failure(text.Line(r.Failure)), DiskFull: r.DiskFull, MemoryKills: r.MemoryKills}
		tryAgain := last && report.Failure == mirror.HostFull && m.awaitsSpace(beats)
		if !tryAgain {
			return report, nil
		}
		time.Sleep(inside.Heartbeat)
	}
}

// SyncError implements remote.Guest.
func (*machine) SyncError(failure mirror.Failure) error { return remote.NotBack("machine", failure) }

// SyncWarning implements remote.Guest.
func (*machine) SyncWarning(failure mirror.Failure) string {
	return fmt.Sprintf("%.500s", "the machine's changes are not coming back: "+string(failure))
}

// syncUntilLost runs the sync loop, and ends the machine if it is lost. The end of the file sync's process wakes the loop,
// whose next request finds out what has happened.
func (m *machine) syncUntilLost() {
	if err := m.syncer.Run(m.failed, m.files.Ended); err != nil {
		m.fail(err)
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

// awaitsSpace warns that the host's disk is full, and reports whether to go on waiting after so many heartbeats.
func (m *machine) awaitsSpace(beats int) bool {
	limit := text.Duration(spacePatience * inside.Heartbeat)
	m.syncer.Warn(fmt.Sprintf("the host's disk is full, so the machine waits; free some space within %s, or its work since the last sync is lost", limit))
	return beats < spacePatience && !m.impatient.Load()
}

// finish syncs for the last time and ends the machine. The end of ctx only cuts a wait for space short.
func (m *machine) finish(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { m.impatient.Store(true) })()
	report, err := m.syncer.Finish(context.WithoutCancel(ctx))
	if err == nil && report.DiskFull {
		err = m.diskFull("some of what the room wrote may be cut short")
	}
	m.fail(boundary.ErrFinished)
	m.memoryKills = report.MemoryKills
	m.outcome = err
	return err
}
