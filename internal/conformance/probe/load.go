package main

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// spawn starts up to so many processes, and prints how many it could.
func spawn(count string) error {
	most, err := strconv.Atoi(count)
	started := 0
	for started < most && exec.Command("sleep", "600").Start() == nil {
		started++
	}
	fmt.Println(started)
	return err
}

// fill uses so many megabytes.
func fill(megabytes string) error {
	size, err := strconv.Atoi(megabytes)
	for ; size > 0 && err == nil; size-- { // a piece at a time, which a small machine's kernel does not refuse
		var piece []byte
		piece, err = unix.Mmap(-1, 0, 1<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		for i := 0; i < len(piece); i += 4096 {
			piece[i] = 1
		}
	}
	return err
}

// spin prints the share of a processor that it gets.
func spin(string) error {
	start := time.Now()
	for time.Since(start) < 2*time.Second {
		runtime.Gosched()
	}
	var usage unix.Rusage
	err := unix.Getrusage(unix.RUSAGE_SELF, &usage)
	fmt.Println(float64(usage.Utime.Nano()+usage.Stime.Nano()) / float64(time.Since(start)))
	return err
}

// serve echoes on an address.
func serve(address string) error {
	listener, err := net.Listen("tcp", address)
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go func() { _, _ = io.Copy(conn, conn) }()
		}
	}
	return err
}
