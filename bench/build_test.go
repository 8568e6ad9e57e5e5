package bench

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agent-room/room/internal/lab"
)

// BenchmarkColdBuild builds an HTTP server, and the standard library that it needs, from an empty cache in the home folder.
// The time inside includes starting the room. The two take turns at going first.
//
//	go test ./bench -bench ColdBuild -benchtime 2x
func BenchmarkColdBuild(b *testing.B) {
	program, err := exec.LookPath("go")
	if err != nil {
		lab.Missing(b, "go is not on PATH")
	}
	u := lab.NewUser(b)
	u.Env = append(u.Env, "GOROOT="+strings.TrimSpace(u.Must(program, "env", "GOROOT")), "PATH="+filepath.Dir(program)+":/usr/bin:/bin")
	u.Write("go.mod", "module app\n\ngo 1.21\n")
	u.Write("main.go", "package main\n\nimport \"net/http\"\n\nfunc main() { panic(http.ListenAndServe(\"localhost:0\", nil)) }\n")
	u.Must("sh", "-ec", "git init -q; git add -A; git commit -qm one")
	var seconds [2][]float64
	prefixes := [2][]string{{"env"}, {"room", "run", "--"}}
	for round := 0; b.Loop(); round++ {
		for _, side := range []int{round % 2, 1 - round%2} {
			u.Must(append(prefixes[side], "sh", "-ec", "go clean -cache; rm -f ~/app")...)
			start := time.Now()
			u.Must(append(prefixes[side], "sh", "-ec", "go build -o ~/app")...)
			seconds[side] = append(seconds[side], time.Since(start).Seconds())
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(seconds[0]), "outside-s")
	b.ReportMetric(median(seconds[1]), "inside-s")
	b.ReportMetric(median(seconds[1])/median(seconds[0]), "times-outside")
}
