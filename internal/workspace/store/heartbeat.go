package store

import (
	"math"
	"os"
	"path/filepath"
	"time"
)

// HeartbeatFile is in MountsDir, and is touched while a direct run lasts. If the run is killed, its time says when.
const HeartbeatFile = "heartbeat"

// HeartbeatInterval is how often a direct room's Guard must be called.
const HeartbeatInterval = 100 * time.Millisecond

// KilledAt gives the time, in nanoseconds, after which the direct run in a workspace's folder cannot have
// done anything. While it runs, that is in the future.
func KilledAt(dir string) int64 {
	beat, err := os.Stat(filepath.Join(dir, MountsDir, HeartbeatFile))
	if err != nil {
		return math.MaxInt64
	}
	return beat.ModTime().Add(5 * HeartbeatInterval).UnixNano()
}
