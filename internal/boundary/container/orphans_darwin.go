package container

// Here an engine's command is only a client of a machine, and leaves nothing.

func endGroup() {}

func endMonitor(string) {}
