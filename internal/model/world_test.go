//go:build linux

package model

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/text"
)

// A world is a project with one room, and what the model knows of both.
type world struct {
	t        *testing.T
	user     *lab.User
	mode     string
	outcomes *tally
	script   strings.Builder // what has been done, for a person to repeat

	step   step
	random *rand.Rand // the step's
	serial int        // of the step's last token or name

	ledger
	project   state
	room      room
	running   bool
	applies   []applied // those that undo can take back, as far as the model is sure
	landings  int       // how often apply or undo has been at work
	snapshots []snapshot
	cluttered bool // the room may hold work apart from its files and HEAD, such as a stash
}

// A failure ends a sequence. It is not the test's at once, since shorten plays sequences that are meant to fail.
type failure struct{ claim, detail, script string }

func play(t *testing.T, mode string, steps []step, outcomes *tally) (failed *failure) {
	w := &world{t: t, user: lab.NewUser(t), mode: mode, outcomes: outcomes, ledger: newLedger()}
	if *boundary == "kubernetes" {
		w.user.UseCluster(lab.Cluster(t), "user")
	}
	defer func() {
		if w.running {
			w.user.Try("room", "stop")
		}
		switch cause := recover().(type) {
		case nil:
		case *failure:
			failed = cause
		default:
			panic(cause)
		}
	}()
	w.makeProject()
	for _, w.step = range steps {
		w.random = rand.New(rand.NewPCG(w.step.seed, 0))
		w.serial = 0
		w.step.play(w)
	}
	return nil
}

func (w *world) fail(claim, format string, args ...any) {
	panic(&failure{claim, fmt.Sprintf(format, args...), w.script.String()})
}

func (w *world) wantSame(claim string, want, got any) {
	if diff := cmp.Diff(want, got); diff != "" {
		w.fail(claim, "(-want +got)\n%s", diff)
	}
}

// wantPredicted compares a branch, its commits and its files. It compares the IDs that the prediction has.
func (w *world) wantPredicted(what string, want, got state) {
	w.wantSame(what+" has the wrong commits", want.Log.subjects(), got.Log.subjects())
	for i, c := range want.Log {
		w.wantSame(what+" has a commit with the wrong files", c.Files, got.Log[i].Files)
		if c.ID != "" && c.ID != got.Log[i].ID {
			w.fail(what+" has a commit that was rewritten", "%s", c.Subject)
		}
	}
	w.wantSame(what+" has the wrong files", want.Files, got.Files)
	w.wantSame(what+" is on the wrong branch", want.Branch, got.Branch)
}

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

func (w *world) pick(choices ...string) string { return choices[w.random.IntN(len(choices))] }

// A reply is how a command of room's ended, with the keys of its JSON that the model reads.
type reply struct {
	lab.Result `json:"-"`
	Stayed     string
	Doubts     []string
	Conflicts  []struct{ Path, Reason string }
	Changes    []struct{ Path string }
	Commits    []struct{ Subject string }
}

// command runs room, which has to end with one of the given statuses.
func (w *world) command(line string, statuses ...int) reply {
	args := strings.Fields(line)
	r := reply{Result: w.user.Try(slices.Concat([]string{"room"}, args)...)}
	fmt.Fprintf(&w.script, "room %s  # status %d\n", line, r.Status)
	if !slices.Contains(statuses, r.Status) {
		w.fail(fmt.Sprintf("room %s ends with status %d and not %v", args[0], r.Status, statuses), "%s%s", r.Stdout, r.Stderr)
	}
	if slices.Contains(args, "--json") && r.Stdout != "" {
		w.decode(r.Stdout, &r)
	}
	return r
}

func (w *world) decode(object string, r *reply) {
	if err := json.Unmarshal([]byte(object), r); err != nil {
		w.fail("room prints bad JSON", "%v\n%s", err, object)
	}
}

// runLine is room run with the flags that it needs now.
func (w *world) runLine() string {
	switch {
	case w.running:
		return "run"
	case *boundary == "process":
		return "run --workspace " + w.mode
	case *boundary == "kubernetes":
		return "run --workspace " + w.mode + " --boundary kubernetes --image " + lab.PodImage
	}
	return "run --workspace " + w.mode + " --boundary " + *boundary
}

// runInside runs a script in the room, and gives the states before and after it.
func (w *world) runInside(script string) (before, after state, r reply) {
	fmt.Fprintf(&w.script, "room %s sh -ec %s\n", w.runLine(), text.Shell(script))
	whole := printState
	if script != ":" {
		whole += script + printState
	}
	r.Result = w.user.Try(slices.Concat([]string{"room"}, strings.Fields(w.runLine()), []string{"--json", "sh", "-ec", whole})...)
	if r.Status != 0 {
		w.fail("a run fails", "status %d\n%s", r.Status, r.Stderr)
	}
	lines := strings.Split(strings.TrimSpace(r.Stderr), "\n")
	w.decode(lines[len(lines)-1], &r)
	states := readStates(r.Stdout)
	w.noteStrays(states[len(states)-1])
	return states[0], states[len(states)-1], r
}

// look reads the project, and gives the state that it had.
func (w *world) look() (before state) {
	before = w.project
	w.project = readStates(w.user.Must("sh", "-ec", printState))[0]
	return before
}

func (w *world) wantProjectUnchanged(by string) {
	before := w.look()
	w.wantSame(by+" changes the project", before, w.project)
}
