// Package bench measures room against other programs, as ratios in one run:
//
//	go test ./bench -bench Table -benchtime 1x -timeout 30m   # the targets, beside the peers that are installed
//	go test ./bench -bench Boundary -benchtime 60x            # and the others, one subject each
package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

func TestMain(m *testing.M) {
	lab.Main(m, lab.Build("./cmd/room", "./bench/load", "./bench/halt", "./internal/lab/cluster"), lab.MachineImage)
}

// smallRoom is a repository of 100 files whose room exists already.
func smallRoom(b *testing.B) *lab.User {
	u := lab.NewUser(b)
	for i := range 100 {
		u.Write(fmt.Sprintf("dir%d/file%d", i%10, i), strings.Repeat("text\n", 200))
	}
	u.Must("sh", "-ec", "git init -q; git add -A; git commit -qm one; room run true")
	return u
}

// BenchmarkVerify is the whole of room verify, beside one start.
func BenchmarkVerify(b *testing.B) {
	r := newRace(b, smallRoom(b))
	for b.Loop() {
		r.run("start", "room run true")
		r.run("verify", "room verify")
	}
	r.report("start", "verify")
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
