package conformance

import (
	"bufio"
	"fmt"
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// Case N9. The connection stays open and carries both ways, as hot reload's does.
func TestAPublishedPortIsReachedOnLoopbackOnly(t *testing.T) {
	each(t, func(s subject) {
		for _, inner := range few(s, 1, "127.0.0.1:5173", "[::1]:5173") {
			s.Cleanup(func() { s.Try("room", "stop") })
			started := s.Try(s.with("-d", "--json", "--publish", "0:5173").inRoom("./probe", "serve", inner)...)
			match := regexp.MustCompile(`"published":\[\{"host":(\d+),"room":5173`).FindStringSubmatch(started.Stderr)
			if match == nil {
				s.Fatalf("got %+v", started)
			}
			for _, host := range []string{"127.0.0.1", "[::1]"} {
				lab.Eventually(s, inner+" to answer at "+host, func() bool {
					conn, err := net.Dial("tcp", host+":"+match[1])
					if err != nil {
						return false
					}
					defer conn.Close()
					answers := bufio.NewReader(conn)
					for _, line := range []string{"one\n", "two\n"} {
						fmt.Fprint(conn, line)
						if got, _ := answers.ReadString('\n'); got != line {
							return false
						}
					}
					return true
				})
			}
			if conn, err := net.Dial("tcp", "127.0.0.2:"+match[1]); err == nil { // as any other address of the host
				conn.Close()
				s.Error("the host listens on every address")
			}
			if got := s.Try(s.with("-n", "other", "--publish", match[1]+":80").inRoom("true")...); got.Status != 125 || !strings.Contains(got.Stderr, "address already in use") {
				s.Errorf("a port that is taken: %+v", got)
			}
			s.Must("room", "stop")
		}
	})
}

// Case N10.
func TestPromise4OnlyAGrantedPortOfTheHostAnswers(t *testing.T) {
	each(t, func(s subject) {
		for _, address := range few(s, 1, "127.0.0.1:0", "[::1]:0") {
			_, granted, _ := net.SplitHostPort(s.echoCanary("tcp", address))
			other := s.echoCanary("tcp", address)
			s := s.with("--host-port", granted)
			s.shell("./probe tcp localhost:" + granted)
			s.wall("tcp", other)
		}
	})
}

func TestARunningRoomTakesFilesPortsAndRules(t *testing.T) {
	each(t, func(s subject) {
		s.background("./probe", "serve", "127.0.0.1:5173")
		s.Must("room", "cp", "probe", ":/tmp/")
		_, port, _ := net.SplitHostPort(s.echoCanary("tcp", "127.0.0.1:0"))
		reach := []string{"room", "run", "/tmp/probe", "tcp", "localhost:" + port}
		if got := s.Try(reach...); got.Status == 0 {
			s.Fatalf("the port answers without a rule: %+v", got)
		}
		s.Must("room", "allow", "tcp://localhost:"+port)
		s.Must(reach...)
		s.Must("room", "cp", ":/tmp/probe", "back")
		s.Must("cmp", "probe", "back")

		address := strings.Fields(s.Try("room", "publish", "0:5173").Stdout)[3]
		lab.Eventually(s, address+" to answer", func() bool {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				return false
			}
			defer conn.Close()
			fmt.Fprintln(conn, "one")
			got, _ := bufio.NewReader(conn).ReadString('\n')
			return got == "one\n"
		})

		s.Must("room", "stop")
		s.Must("room", "cp", "probe", ":~/again")
		s.Must("room", "cp", "probe", ":again")
		s.shell("cmp probe ~/again && cmp probe again")
	})
}
