//go:build linux

// Package model plays random sequences of a user's and a room's steps, and checks each step against plain git.
//
// Every line of every file is a token that occurs nowhere else, so an edit that goes missing can be named. There are
// two layers of checks. Those of tokens always hold: see ledger. And while the model knows the room's base, a twin
// repository predicts each conflict, file and commit exactly. After a step whose result the contract leaves open, such
// as an undo over later edits, the model learns the base again at the next start that follows the project.
package model

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

var (
	sequences = flag.Uint64("sequences", 12, "how many sequences to play; if it is 1, a sequence that fails is shortened")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first sequence")
	length    = flag.Int("steps", 12, "the number of random steps in a sequence")
	boundary  = flag.String("boundary", "process", "the boundary of the rooms")
	workspace = flag.String("workspace", "", "the one mode to try, in place of each in turn")
	overlap   = flag.Float64("overlap", 0.2, "the chance that an edit aims at a line that the other side aims at too")
	without   = flag.String("without", "", "kinds of step to leave out, with commas between them")
)

func TestMain(m *testing.M) {
	flag.Parse()
	if onCopies() {
		lab.Main(m, lab.Build("./cmd/room", "./internal/lab/cluster"), lab.MachineImage)
	}
	lab.Main(m, lab.Build("./cmd/room"))
}

// onCopies reports whether the boundary is a machine or a pod, which needs an image and has no direct workspace.
func onCopies() bool {
	return slices.Contains([]string{"microvm", "vm", "kubernetes"}, *boundary)
}

func leftOut(kind string) bool {
	return slices.Contains(strings.Split(*without, ","), kind)
}

// A kind of step is drawn in proportion to its weight.
type kind struct {
	name   string
	weight int
	play   func(*world)
}

var kinds = []kind{
	{"user-edit", 10, (*world).userEdits},
	{"user-rename", 3, (*world).userRenames},
	{"user-commit", 11, (*world).userCommits},
	{"user-pull", 6, (*world).userPulls},
	{"user-switch", 5, (*world).userSwitches},
	{"user-rebase", 3, (*world).userRebases},
	{"user-pause", 1, (*world).userPausesARebase},
	{"user-stash", 4, (*world).userStashes},
	{"edit", 12, (*world).roomEdits},
	{"commit", 13, (*world).roomCommits},
	{"start", 4, (*world).start},
	{"detach", 3, (*world).detachOrStop},
	{"sync", 6, (*world).sync},
	{"apply", 8, (*world).apply},
	{"undo", 5, (*world).undo},
	{"snapshot", 4, (*world).snapshot},
	{"restore", 5, (*world).restore},
	{"rm", 3, (*world).remove},
}

// A step has a seed of its own, so that it does much the same when earlier steps are dropped.
type step struct {
	kind
	number int
	seed   uint64
}

func drawSteps(seed uint64) []step {
	var urn []kind
	for _, k := range kinds {
		if !leftOut(k.name) {
			urn = append(urn, slices.Repeat([]kind{k}, k.weight)...)
		}
	}
	random := rand.New(rand.NewPCG(seed, 0))
	var steps []step
	for len(steps) < *length {
		k := urn[random.IntN(len(urn))]
		if len(steps) == 1 && !leftOut("commit") && k.name != "edit" && k.name != "commit" {
			continue // most later steps need a room with work
		}
		steps = append(steps, step{k, len(steps) + 1, random.Uint64()})
	}
	return append(steps, step{kind{name: "land", play: (*world).land}, *length + 1, random.Uint64()})
}

func modeOf(seed uint64) string {
	modes := []string{"copy", "overlay", "direct", "copy"}
	switch {
	case *workspace != "":
		return *workspace
	case onCopies():
		return modes[seed%2]
	}
	return modes[seed%4]
}

func TestSequences(t *testing.T) {
	lab.NeedBoundary(t, *boundary)
	outcomes := &tally{counts: map[string]int{}}
	t.Cleanup(func() { t.Logf("steps and outcomes:\n%s", outcomes) })
	for seed := *firstSeed; seed < *firstSeed+*sequences; seed++ {
		mode := modeOf(seed)
		t.Run(fmt.Sprint(seed, "-", mode), func(t *testing.T) {
			t.Parallel()
			steps := drawSteps(seed)
			failed := play(t, mode, steps, outcomes)
			if failed == nil {
				return
			}
			if *sequences == 1 {
				failed = shorten(t, mode, steps, failed)
			}
			t.Errorf("seed %d, %s: %s\n%s\n\nIn an empty folder:\n\n%s\nFor a shorter script, add -seed %[1]d -sequences 1.",
				seed, mode, failed.claim, failed.detail, failed.script)
		})
	}
}

// shorten drops each step without which the sequence still fails in the same way.
func shorten(t *testing.T, mode string, steps []step, failed *failure) *failure {
	for i := len(steps) - 1; i >= 0; i-- {
		fewer := slices.Delete(slices.Clone(steps), i, i+1)
		again := play(t, mode, fewer, &tally{counts: map[string]int{}})
		if again != nil && again.claim == failed.claim {
			steps, failed = fewer, again
		}
	}
	return failed
}

// A tally counts outcomes, to show what the sequences have reached.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(outcome string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[outcome]++
}

func (t *tally) String() string {
	var table strings.Builder
	for _, outcome := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&table, "%6d %s\n", t.counts[outcome], outcome)
	}
	return table.String()
}
