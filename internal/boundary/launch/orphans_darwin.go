package launch

// endOrphans has nothing to do here, where an engine's command is only a client of a machine.
func endOrphans(int) {}
