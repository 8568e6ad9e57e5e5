// Command cluster starts a test's own Kubernetes cluster, as root of new user, mount, pid and network namespaces.
// It serves the API on a listener from outside, and prints a line once pods can be made.
package main

import (
	_ "embed"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"
)

//go:embed up.sh
var up string

const api = "127.0.0.1:6443"

func main() {
	if os.Args[1] == "pause" { // as the process that holds a pod's namespaces
		time.Sleep(math.MaxInt64)
	}
	// A kubelet that is real root changes the settings of the whole machine.
	if ids, _ := os.ReadFile("/proc/self/uid_map"); strings.Contains(string(ids), "4294967295") || os.Getppid() != 1 {
		fail(fmt.Errorf("%s needs namespaces of its own", os.Args[0]))
	}
	listener, err := net.FileListener(os.NewFile(3, "api"))
	fail(err)
	script := exec.Command("sh", append([]string{"-c", up, "up.sh"}, os.Args[1:]...)...)
	script.Stdout, script.Stderr, script.ExtraFiles = os.Stderr, os.Stderr, []*os.File{nil, os.NewFile(4, "pause image")}
	fail(script.Run())
	go enforce("enforced")
	fmt.Println("ready")
	for {
		outer, err := listener.Accept()
		fail(err)
		inner, err := net.Dial("tcp", api)
		fail(err)
		for _, ends := range [][2]net.Conn{{outer, inner}, {inner, outer}} {
			go func() {
				_, _ = io.Copy(ends[0], ends[1])
				ends[0].Close()
			}()
		}
	}
}

func fail(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
