package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/cli/board"
	"github.com/agent-room/room/internal/cli/report"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/overview"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/terminal"
	"github.com/agent-room/room/internal/text"
)

// watchAll is room watch --all.
func watchAll(ctx context.Context, a *app) error {
	place, err := a.quietHost().Locate()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if screen := terminal.Open(); !a.JSON && screen.Interactive() && os.Getenv("TERM") != "dumb" {
		view := &liveView{screen: screen, project: filepath.Base(place.Project.Root), follower: overview.Follow(ctx, place, overview.Events{})}
		return view.run(ctx)
	}
	overview.Follow(ctx, place, printedEvents(a, place, cancel))
	<-ctx.Done()
	return context.Cause(ctx)
}

// printedEvents prints a line for each event, and calls fail if it cannot.
func printedEvents(a *app, place room.Place, fail func(error)) overview.Events {
	return overview.Events{
		Changed: func(e room.Entry) {
			printEvent(a, fail, e.Name+": "+report.Status(e), runOfRoom{e.Name, e.Run})
		},
		Refused: func(r overview.Refusal) {
			printEvent(a, fail, r.Room+": refused "+board.Request(r.Entry), r)
		},
		Asked: func(q overview.Question) {
			line := fmt.Sprintf("%s: waiting: %s; to allow it: %s", q.Room, q.What, place.Named(q.Room).Command("allow", q.Rule))
			printEvent(a, fail, line, questionOfRoom{q.Room, q.Question})
		},
	}
}

type questionOfRoom struct {
	Room     string        `json:"room"`
	Question gate.Question `json:"question"`
}

func printEvent[T any](a *app, fail func(error), line string, event T) {
	err := a.Report(event)
	if !a.JSON {
		_, err = fmt.Println(text.Line(line))
	}
	if err != nil {
		fail(err)
	}
}

// The view has the alternate screen, without a cursor and without line wrap.
const (
	enterView = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveView = "\x1b[?7h\x1b[?25h\x1b[?1049l"
)

// A liveView draws a project's rooms on the terminal, and takes the answers to their questions.
type liveView struct {
	screen   *terminal.Console
	project  string
	follower *overview.Follower

	drawn    string            // the frame on the screen
	asked    overview.Question // the question in that frame
	answered bool              // it has had its answer
	notice   string
}

func (v *liveView) run(ctx context.Context) error {
	signal.Ignore(syscall.SIGTSTP) // the shell would be left on this screen
	restore, err := takeKeys()
	if err != nil {
		return err
	}
	defer restore()
	fmt.Print(enterView)
	defer fmt.Print(leaveView)
	for ctx.Err() == nil {
		answerable := v.draw()
		switch key := readKey(); {
		case key == 'q':
			return nil
		case key == 'n':
			v.answer(ctx, overview.Never)
		case key == 'y' && answerable:
			v.answer(ctx, overview.Once)
		case key == 'a' && answerable:
			v.answer(ctx, overview.Always)
		}
	}
	return context.Cause(ctx)
}

// draw brings the screen up to date, and reports whether it has a question that may be allowed.
func (v *liveView) draw() (answerable bool) {
	size := v.screen.Size()
	b := board.Board{
		View:    v.follower.View(),
		Project: v.project,
		Now:     time.Now(),
		Columns: cmp.Or(int(size.Cols), 80),
		Rows:    cmp.Or(int(size.Rows), 24),
		Color:   os.Getenv("NO_COLOR") == "",
		Notice:  v.notice,
	}
	lines, answerable := b.Lines()
	if frame := "\x1b[H" + strings.Join(lines, "\x1b[K\n") + "\x1b[K"; frame != v.drawn {
		v.drawn = frame
		fmt.Print(frame)
	}
	switch {
	case len(b.Questions) == 0:
		v.answered = true
	case !b.Questions[0].Same(v.asked):
		v.asked = b.Questions[0]
		v.answered = false
		time.Sleep(settle)
		_ = posix.FlushInput(0)
	}
	return answerable
}

// answer answers the question on the screen, if there is one. A failure stays on the screen until the next answer.
func (v *liveView) answer(ctx context.Context, answer overview.Answer) {
	if v.answered {
		return
	}
	v.notice = ""
	if err := v.follower.Answer(ctx, v.asked, answer); err != nil {
		v.notice = err.Error()
		return
	}
	v.answered = true
}
