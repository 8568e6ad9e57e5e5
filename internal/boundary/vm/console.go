package vm

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"github.com/agent-room/room/internal/text"
)

// A console keeps the end of what a machine has printed.
type console struct {
	mu      sync.Mutex
	end     []byte
	onPanic func()
}

const kernelPanic = "Kernel panic - not syncing"

func (c *console) Write(p []byte) (int, error) {
	const kept = 16 << 10
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end = append(c.end, p...)
	if c.onPanic != nil && bytes.Contains(c.end[max(0, len(c.end)-len(p)-len(kernelPanic)):], []byte(kernelPanic)) {
		c.onPanic()
		c.onPanic = nil
	}
	if len(c.end) > 2*kept {
		c.end = slices.Clone(c.end[len(c.end)-kept:])
	}
	return len(p), nil
}

// tail returns the last lines, as text that controls no terminal. After a panic, it ends at the line with the cause and
// leaves out the stack.
func (c *console) tail() (lines []string) {
	const most, widest = 12, 200
	c.mu.Lock()
	defer c.mu.Unlock()
	for line := range strings.Lines(string(c.end)) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, text.Line(line[:min(len(line), widest)]))
		}
		if strings.Contains(line, kernelPanic) {
			break
		}
	}
	return lines[max(0, len(lines)-most):]
}
