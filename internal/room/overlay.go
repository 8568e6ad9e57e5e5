package room

import (
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/wire"
)

// canLend reports whether this run may have an overlay in which every rename works, as far as is known before it starts.
func (r *run) canLend() bool {
	return !r.record.NoOverlay && !r.noOverlay && !r.plan.Settings.CopyIgnored && !posix.Mac && r.plan.Traits.Overlay
}

// overlay describes the project's mount to the guest, if it is an overlay there. A machine or a pod has a plain copy.
func (r *run) overlay() *wire.Overlay {
	for _, m := range r.start.Mounts {
		if len(m.Lower) > 0 && !r.plan.Traits.Copies {
			return &wire.Overlay{Path: wire.Strings{m.Target}, Dispensable: !r.Mode().Traits().Sparse}
		}
	}
	return nil
}
