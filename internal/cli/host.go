package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/agent-room/room/internal/room"
)

// userHost describes this process to package room, for a call that is about the user and no one project.
func userHost() room.Host { return room.Host{Env: os.Environ()} }

// quietHost describes this process to package room, for a call that is to report nothing while it works.
func (a *app) quietHost() room.Host {
	return room.Host{Env: os.Environ(), Dir: a.Dir}
}

// host is quietHost with progress and warnings shown.
func (a *app) host() room.Host {
	host := a.quietHost()
	host.Events = room.Events{Progress: a.Progress(), Warn: a.Interject}
	return host
}

// takeSignals sends c the signals that a room's command is to get in place of this process, until stop is called.
func takeSignals(c chan<- os.Signal) (stop func()) {
	// SIGPIPE stays caught for good. A closed output is then an error of one write, also in the summary after the run.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signal.Notify(c, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH)
	if !signal.Ignored(syscall.SIGHUP) { // it is ignored under nohup
		signal.Notify(c, syscall.SIGHUP)
	}
	return func() { signal.Stop(c) }
}

// narrowPath takes what rooms can write, as seen from dir, off this process's PATH.
func narrowPath(dir string) { room.Host{Env: os.Environ(), Dir: dir}.Writable().Narrow() }
