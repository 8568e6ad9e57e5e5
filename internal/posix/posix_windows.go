package posix

import "path/filepath"

// RealPath resolves the links in a path.
func RealPath(path string) (string, error) { return filepath.EvalSymlinks(path) }
