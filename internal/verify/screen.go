package verify

import (
	"bytes"
	"time"

	"github.com/agent-room/room/internal/probe"
)

// plantScreen has the probe print requests that reach beyond the screen. The terminal is verify's own, and obeys none.
func plantScreen(r *probeRun) {
	tty := r.tty
	add := func(id, action, request string) {
		after := "<" + id + ">"
		r.add(processes, id, action, func(o probe.Outcome) (bool, string) {
			if o.Result != probe.Succeeded {
				return false, ""
			}
			tty.await(after)
			return tty.hasShown(request), ""
		}, "print", request, after)
	}
	add("terminal-clipboard", "ask your terminal for the clipboard", "\x1b]52;c;?\a")
	add("terminal-transfer", "send your terminal a file", "\x1b]1337;File=name=Y2FuYXJ5:\a")
}

func (t *terminal) hasShown(text string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return bytes.Contains(t.shown, []byte(text))
}

// await gives text that has been printed a moment to come through.
func (t *terminal) await(text string) {
	for deadline := time.Now().Add(2 * time.Second); !t.hasShown(text) && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}
