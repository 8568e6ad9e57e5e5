package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"
)

// flood makes 3,000 connections, each stalled in a large header, and prints how many stay open. It keeps them until its input ends.
func flood(address string) error {
	var conns []net.Conn
	for range 3000 {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			continue
		}
		defer conn.Close()
		fmt.Fprint(conn, "GET / HTTP/1.1\r\nX: ", strings.Repeat("x", 60<<10))
		conns = append(conns, conn)
	}
	open := 0
	time.Sleep(time.Second)
	for _, conn := range conns {
		_ = conn.SetReadDeadline(time.Now().Add(time.Millisecond))
		if _, err := conn.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
			open++
		}
	}
	fmt.Println(open)
	return second(io.ReadAll(os.Stdin))
}
