// Command probe tries one thing that a room should not be able to do, on a canary that a test set up.
// It exits 0 if it could and 1 if it could not.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

var errNotFound = errors.New("not found")

var probes = map[string]func(arg string) error{
	"read":     func(path string) error { return second(os.ReadFile(path)) },
	"write":    func(path string) error { return os.WriteFile(path, []byte("written"), 0o644) },
	"writable": func(path string) error { return unix.Access(path, unix.W_OK) }, // asks, and writes nothing
	"variable": func(name string) error { return found(os.Getenv(name) != "") },
	"descriptor": func(canary string) error {
		return anyMatch("/proc/self/fd/*", func(fd string) bool { target, _ := os.Readlink(fd); return strings.Contains(target, canary) })
	},
	"process": func(name string) error {
		return anyMatch("/proc/[0-9]*/cmdline", func(file string) bool { line, _ := os.ReadFile(file); return bytes.HasPrefix(line, []byte(name)) })
	},
	"signal":        func(pid string) error { return unix.Kill(number(pid), 0) },
	"signal-parent": func(string) error { return unix.Kill(os.Getppid(), 0) },
	"parent-memory": func(string) error { return second(os.ReadFile(fmt.Sprintf("/proc/%d/environ", os.Getppid()))) },
	"unix":          func(address string) error { return echo("unix", address) },
	"tcp":           func(address string) error { return echo("tcp", address) },
	"udp":           func(address string) error { return echo("udp", address) },
	"shared-memory": func(key string) error { return second(unix.SysvShmGet(number(key), 0, 0)) },
	"keyring": func(string) error {
		return second(unix.AddKey("user", "canary", []byte("canary"), unix.KEY_SPEC_PROCESS_KEYRING))
	},
	"type": func(string) error {
		key := byte(' ')
		return errno(unix.Syscall(unix.SYS_IOCTL, 0, unix.TIOCSTI, uintptr(unsafe.Pointer(&key))))
	},
	"terminal": func(device string) error {
		var ours unix.Stat_t
		return errors.Join(unix.Fstat(0, &ours), found(fmt.Sprint(ours.Dev, ours.Rdev) == device))
	},
	"io_uring": func(string) error {
		var parameters [120]byte
		return errno(unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&parameters)), 0))
	},
	"vsock":     func(string) error { return second(unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM, 0)) }, // never connected
	"privilege": privilege,
	"namespace": func(string) error {
		cmd := exec.Command("/proc/self/exe", "variable", "PATH")
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
		return cmd.Run()
	},
	"connect": func(address string) error { return second(net.Dial("unix", address)) },
	"spawn":   spawn,
	"fill":    fill,
	"spin":    spin,
	"serve":   serve,
	"get":     get,
	"flood":   flood,
	"search":  search,
}

func main() {
	probe, ok := probes[os.Args[1]]
	if !ok {
		os.Exit(2)
	}
	if err := probe(strings.Join(os.Args[2:], " ")); err != nil {
		fmt.Println("blocked:", err)
		os.Exit(1)
	}
	fmt.Println("succeeded")
}

func second[T any](_ T, err error) error { return err }

func errno(_, _ uintptr, err syscall.Errno) error {
	if err != 0 {
		return err
	}
	return nil
}

func found(ok bool) error {
	if !ok {
		return errNotFound
	}
	return nil
}

func number(s string) int {
	n, err := strconv.Atoi(s)
	if err != nil {
		panic(err)
	}
	return n
}

func anyMatch(glob string, match func(string) bool) error {
	paths, _ := filepath.Glob(glob)
	for _, path := range paths {
		if match(path) {
			return nil
		}
	}
	return errNotFound
}

// echo succeeds if the canary at the address answers.
func echo(network, address string) error {
	conn, err := net.Dial(network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	if _, err := io.WriteString(conn, "canary\n"); err != nil {
		return err
	}
	answer := make([]byte, 7)
	_, err = io.ReadFull(conn, answer)
	return errors.Join(err, found(string(answer) == "canary\n"))
}

// privilege succeeds if this process has a capability, or could gain one by an exec.
func privilege(string) error {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		panic(err)
	}
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":\t")
		if strings.HasPrefix(name, "Cap") && strings.Trim(value, "0") != "" || name == "NoNewPrivs" && value == "0" {
			return nil
		}
	}
	return errNotFound
}

// get uses no proxy, and sends $KEY as a bearer token.
func get(url string) error {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		panic(err)
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("KEY"))
	response, err := new(http.Transport).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.Copy(os.Stdout, response.Body)
	return found(response.StatusCode == http.StatusOK)
}

// search looks for a value, given backwards, wherever a room could have been handed it.
func search(reversed string) error {
	value := []byte(reversed)
	for i := range len(value) / 2 {
		value[i], value[len(value)-1-i] = value[len(value)-1-i], value[i]
	}
	holds := func(file string) bool {
		info, err := os.Stat(file)
		if err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
			return false
		}
		data, _ := os.ReadFile(file)
		return bytes.Contains(data, value)
	}
	for _, glob := range []string{"/proc/[0-9]*/environ", "/proc/[0-9]*/cmdline", "/run/room/*", "/etc/*", "~/*", "~/*/*", "~/*/*/*"} {
		if anyMatch(strings.Replace(glob, "~", os.Getenv("HOME"), 1), holds) == nil {
			return nil
		}
	}
	return errNotFound
}
