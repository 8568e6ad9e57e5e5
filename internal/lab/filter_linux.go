package lab

import (
	"os/exec"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Failing runs a command for which one system call gives an error, as on a kernel or in a container that lacks it. With
// arguments, by their places from 0, it does so only when the call has those.
func (u *User) Failing(call uint32, errno unix.Errno, cmd *exec.Cmd, args map[int]uint32) Result {
	const firstArgument = 16 // in struct seccomp_data
	var filter []unix.SockFilter
	left := len(args)
	want := func(offset int, value uint32) {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(offset)},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jf: uint8(2*left + 1)})
		left--
	}
	want(0, call)
	for place, value := range args {
		want(firstArgument+8*place, value)
	}
	filter = append(filter,
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	result := make(chan Result)
	go func() {
		defer close(result)
		runtime.LockOSThread() // never unlocked, so the filtered thread ends with this goroutine
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		if _, _, err := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); err != 0 {
			u.t.Error(err)
			return
		}
		result <- u.Finish(cmd)
	}()
	return <-result
}
