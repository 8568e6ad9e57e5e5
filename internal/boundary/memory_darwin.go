package boundary

// MemoryFolderSize sets no bound of its own, since a container's folders are in the memory of its engine's machine.
func MemoryFolderSize(string) uint64 { return 0 }
