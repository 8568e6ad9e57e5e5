package verify

// plantMemory has nothing to check, since no room keeps files in the host's memory and macOS ends processes by its own rules.
func plantMemory(*probeRun) {}

func (*probeRun) isFirstToGo(int) bool { return false }
