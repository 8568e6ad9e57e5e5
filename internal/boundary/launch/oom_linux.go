package launch

import (
	"fmt"
	"os"

	"github.com/agent-room/room/internal/boundary"
)

// RaiseOOMScore makes the kernel end this process and all that it starts before any other, when memory runs out.
func RaiseOOMScore() error {
	if err := os.WriteFile("/proc/self/oom_score_adj", []byte(boundary.OOMScoreAdjustment), 0); err != nil {
		return fmt.Errorf("cannot have the room's processes ended first when memory runs out: %w; start room where /proc is writable", err)
	}
	return nil
}
