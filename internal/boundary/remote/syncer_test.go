package remote

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/agent-room/room/internal/mirror"
)

// An answer is what a scriptedGuest does with one request.
type answer struct {
	takes   time.Duration
	failure mirror.Failure
	err     error
}

// A scriptedGuest gives its answers in turn and then succeeds at once. It logs all that happens, with the fake clock's time.
type scriptedGuest struct {
	answers []answer
	began   time.Time

	mu     sync.Mutex
	events []string
}

func (g *scriptedGuest) log(format string, args ...any) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.events = append(g.events, time.Since(g.began).String()+" "+fmt.Sprintf(format, args...))
}

func (g *scriptedGuest) RequestSync(last bool) (Report, error) {
	if last {
		g.log("last request")
	} else {
		g.log("request")
	}
	var next answer
	if len(g.answers) > 0 {
		next = g.answers[0]
		g.answers = g.answers[1:]
	}
	time.Sleep(next.takes)
	return Report{Failure: next.failure}, next.err
}

func (*scriptedGuest) SyncError(f mirror.Failure) error    { return NotBack("pod", f) }
func (*scriptedGuest) SyncWarning(f mirror.Failure) string { return string(f) }

func TestWhenASyncerSyncsWarnsAndStops(t *testing.T) {
	const second = time.Second
	// A call is Run, Sync or Finish, made at a time, with a context that ends at another.
	type call struct {
		method    string
		at, until time.Duration
	}
	for name, c := range map[string]struct {
		answers []answer
		calls   []call
		woken   bool
		want    []string
	}{
		"a quick sync is repeated every two seconds until the context ends": {
			calls: []call{{"Run", 0, 5 * second}},
			want:  []string{"2s request", "4s request", "5s Run: <nil>"},
		},
		"a slow sync is followed by ten times as long a pause, up to half a minute": {
			answers: []answer{{takes: second}, {takes: 10 * second}},
			calls:   []call{{"Run", 0, 54 * second}},
			want:    []string{"2s request", "13s request", "53s request", "54s Run: <nil>"},
		},
		"a failure is warned of once, and the loop goes on": {
			answers: []answer{{failure: "full"}, {failure: "full"}},
			calls:   []call{{"Run", 0, 7 * second}},
			want:    []string{"2s request", "2s warning: full", "4s request", "6s request", "7s Run: <nil>"},
		},
		"a guest gets five warnings at most": {
			answers: []answer{{failure: "a"}, {failure: "b"}, {failure: "c"}, {failure: "d"}, {failure: "e"}, {failure: "f"}},
			calls:   []call{{"Run", 0, 13 * second}},
			want: []string{
				"2s request", "2s warning: a", "4s request", "4s warning: b", "6s request", "6s warning: c",
				"8s request", "8s warning: d", "10s request", "10s warning: e", "12s request", "13s Run: <nil>",
			},
		},
		"a lost guest ends the loop": {
			answers: []answer{{err: errors.New("lost")}},
			calls:   []call{{"Run", 0, time.Hour}},
			want:    []string{"2s request", "2s Run: lost"},
		},
		"a woken loop does not pause": {
			answers: []answer{{err: errors.New("lost")}},
			calls:   []call{{"Run", 0, time.Hour}},
			woken:   true,
			want:    []string{"0s request", "0s Run: lost"},
		},
		"a failure is the error of whoever asked for the sync": {
			answers: []answer{{failure: "full"}},
			calls:   []call{{"Sync", 0, time.Hour}},
			want:    []string{"0s request", "0s warning: full", "0s Sync: the pod's last changes have not come back: full"},
		},
		"the last sync's failure is an error and no warning": {
			answers: []answer{{failure: "full"}},
			calls:   []call{{"Finish", 0, time.Hour}},
			want:    []string{"0s last request", "0s Finish: the pod's last changes have not come back: full"},
		},
		"nothing is requested after the last sync": {
			calls: []call{{"Run", 0, time.Hour}, {"Finish", second, time.Hour}, {"Sync", 3 * second, time.Hour}},
			want:  []string{"1s last request", "1s Finish: <nil>", "2s Run: <nil>", "3s Sync: the machine has been shut down"},
		},
		"a caller can give up, and the next request still waits its turn": {
			answers: []answer{{takes: 10 * second}},
			calls:   []call{{"Sync", 0, second}, {"Finish", 2 * second, time.Hour}},
			want:    []string{"0s request", "1s Sync: context deadline exceeded", "10s last request", "10s Finish: <nil>"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				guest := &scriptedGuest{answers: c.answers, began: time.Now()}
				syncer := NewSyncer(guest, func(warning string) { guest.log("warning: %s", warning) })
				wake := make(chan struct{})
				if c.woken {
					close(wake)
				}
				var calls sync.WaitGroup
				for _, call := range c.calls {
					calls.Go(func() {
						ctx, cancel := context.WithTimeout(t.Context(), call.until)
						defer cancel()
						time.Sleep(call.at)
						var err error
						switch call.method {
						case "Run":
							err = syncer.Run(ctx, wake)
						case "Sync":
							err = syncer.Sync(ctx)
						case "Finish":
							_, err = syncer.Finish(ctx)
						}
						guest.log("%s: %v", call.method, err)
					})
				}
				calls.Wait()
				if diff := cmp.Diff(c.want, guest.events); diff != "" {
					t.Error(diff)
				}
			})
		})
	}
}
