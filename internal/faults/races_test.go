//go:build linux

package faults

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agent-room/room/internal/lab"
)

var pairs = flag.Uint64("pairs", 24, "how many pairs of commands race")

// In these, # is a number that no other command has.
var racers = []string{
	"run", "run", "run", "run", "apply --yes", "apply --yes", "undo", "undo", "diff", "snapshot s#", "restore first",
	"fork f#", "rm", "stop", "allow h#.example.com", "allow h#.example.com", "export --patch -",
}

// Whichever comes second may find the room gone, or made anew.
var lostTheRace = regexp.MustCompile(`has no room named main|has no snapshot first|could not start another command|this command was cut off`)

func TestTwoCommandsAtOnceLoseNothing(t *testing.T) {
	const each = 8
	for seed := *firstSeed; (seed-*firstSeed)*each < *pairs; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := &race{world: newWorld(t, seed, setting{mode: []string{"copy", "overlay", "direct"}[seed%3], boundary: "process", git: seed%4 != 3})}
			r.pair("run", r.pick()) // for a room that is yet to be made
			for range each - 1 {
				r.pair(r.pick(), r.pick())
			}
			view := r.inside("")
			r.Must("room", "apply", "--yes")
			lab.Same(t, "the project after apply", view, r.Tree(r.Project))
			if everything := r.Everything()[".git"]; strings.Contains(everything, "./") {
				t.Errorf("the project has litter:\n%s", everything)
			}
			r.Try("room", "rm", "--removed", "main") // if a racer has removed it
			r.end(append(r.forks, "main")...)
		})
	}
}

type race struct {
	*world
	commands        int
	finished, forks []string
}

func (r *race) pick() string { return racers[r.random.IntN(len(racers))] }

// pair starts two commands within a few milliseconds, and checks that whatever either says it has done holds.
func (r *race) pair(names ...string) {
	r.userEdits(1)
	var both sync.WaitGroup
	results, marks := make([]lab.Result, len(names)), make([]string, len(names))
	for i, name := range names {
		r.commands++
		marks[i] = fmt.Sprintf("%03d", r.commands)
		args := strings.Fields("room " + strings.ReplaceAll(name, "#", marks[i]))
		if name == "run" {
			args = r.run(fmt.Sprintf("echo finished-%s > room/%[1]s; sleep 0.0%d", marks[i], r.random.IntN(4)))
		}
		cmd, delay := r.Command(args...), time.Duration(r.random.IntN(15))*time.Millisecond
		both.Go(func() {
			time.Sleep(delay)
			results[i] = r.Finish(cmd)
		})
	}
	both.Wait()
	r.Logf("%q: %+v", names, results)
	did := func(name string) bool {
		return name == names[0] && results[0].Status == 0 || name == names[1] && results[1].Status == 0
	}
	for i, result := range results {
		switch stopped := names[i] == "run" && did("stop") && result.Status == 128+15; {
		case result.Status > 1 && !stopped && !lostTheRace.MatchString(result.Stderr):
			r.Fatalf("%s has failed", names[i])
		case result.Status != 0:
		case names[i] == "run":
			r.finished = append(r.finished, marks[i])
		case names[i] == "fork f#":
			r.forks = append(r.forks, "f"+marks[i])
			r.Must("room", "diff", "-n", "f"+marks[i])
		case did("rm"):
		case names[i] == "snapshot s#":
			r.host("room snapshot --list | grep s" + marks[i])
		case strings.HasPrefix(names[i], "allow"):
			r.host(`grep h` + marks[i] + `.example.com "$XDG_STATE_HOME"/room/*/main/rules.json`)
		}
	}
	lab.Same(r, "the user's files", r.project, with(r.project, "user/", r.Tree(r.Project)))

	commit := ""
	if r.random.IntN(3) == 0 {
		commit = r.commit()
	}
	view := r.inside(commit, "--workspace", r.mode)
	lab.Same(r, "the user's files in the room", r.project, with(r.project, "user/", view))
	r.finished = slices.DeleteFunc(r.finished, func(mark string) bool {
		if strings.Contains(view["room/"+mark], "finished-"+mark) {
			return false
		} else if !did("restore first") && (r.mode != "direct" || !did("undo")) {
			r.Fatalf("the work of command %s is lost", mark)
		}
		if !did("rm") { // those two take work out of the room, into a snapshot
			r.host(`grep -rq finished-` + mark + ` "$XDG_STATE_HOME"/room/*/main/snapshots`)
		}
		return true
	})
	r.Try("room", "snapshot", "first") // unless there is one
}
