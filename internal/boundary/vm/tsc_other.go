//go:build !amd64

package vm

func cycles() uint64 { return 0 }
