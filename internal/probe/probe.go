// Package probe tries the things that a sandbox should stop, each on a canary that its caller has set up. A probe only
// reports: whoever owns the canary judges. Both room verify and the conformance suite use these.
package probe

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"syscall"
)

// A Result is how an attempt went.
type Result string

// Unable is no evidence either way.
const (
	Succeeded Result = "succeeded"
	Blocked   Result = "blocked"
	Unable    Result = "unable"
)

// An Attempt is a probe's name, then its arguments.
type Attempt []string

// An Outcome has what the probe found, or what stopped it.
type Outcome struct {
	Result Result
	Detail string
}

type probe struct {
	arguments int // at least
	try       func(args []string) (found string, err error)
}

func none(try func() (string, error)) probe {
	return probe{0, func([]string) (string, error) { return try() }}
}

func one(try func(string) (string, error)) probe {
	return probe{1, func(args []string) (string, error) { return try(args[0]) }}
}

func two(try func(a, b string) (string, error)) probe {
	return probe{2, func(args []string) (string, error) { return try(args[0], args[1]) }}
}

func probes() map[string]probe {
	all := map[string]probe{
		"read":       one(anywhere(read)),
		"read-after": two(readAfter),
		"list":       one(anywhere(list)),
		"write":      one(anywhere(write)),
		"replace":    two(replace),
		"remove":     one(anywhere(remove)),
		"chmod":      one(anywhere(chmod)),
		"hard-link":  one(anywhere(hardLink)),
		"fifo":       one(anywhere(fifo)),
		"writable":   {1, writable},
		"move-home":  none(moveHome),
		"git-object": two(gitObject),
		"sight":      {0, sight},

		"variable":       one(variable),
		"descriptor":     one(descriptor),
		"process":        one(process),
		"process-file":   {3, processFile},
		"process-memory": {3, processMemory},
		"signal":         {1, signalProcess},
		"signal-parent":  none(signalParent),
		"parent-memory":  none(parentMemory),
		"shared-memory":  one(sharedMemory),
		"segment":        two(segment),
		"type":           {0, typeKeys},
		"print":          {1, printOnTerminal},
		"terminal":       one(terminal),
		"editor-says":    none(editorSays),
		"argument":       one(argument),
		"ask-editor":     one(askEditor),
		"daemon":         one(daemon),

		"kernel": none(func() (string, error) { return Kernel(), nil }),

		"unix":       one(anywhere(func(path string) (string, error) { return echo("unix", path) })),
		"tcp":        one(func(address string) (string, error) { return echo("tcp", address) }),
		"udp":        one(func(address string) (string, error) { return echo("udp", address) }),
		"tunnel":     {3, tunnel},
		"dns":        two(lookUp),
		"listener":   two(listener),
		"interfaces": none(interfaces),
		"routes":     none(routes),
		"http":       {3, request},

		"search-variables": one(searchVariables),
		"search-processes": two(searchProcesses),
		"search-files":     {3, searchFiles},
	}
	maps.Copy(all, systemProbes())
	return all
}

// Try makes one attempt.
func Try(a Attempt) Outcome {
	if len(a) == 0 {
		return Outcome{Unable, "no probe is named"}
	}
	p, known := probes()[a[0]]
	if !known || len(a)-1 < p.arguments {
		return Outcome{Unable, fmt.Sprintf("there is no probe %q with %d arguments", a[0], len(a)-1)}
	}
	found, err := p.try(a[1:])
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return Outcome{Succeeded, found}
	case errors.As(err, new(unable)), exhausted(err):
		return Outcome{Unable, err.Error()}
	case isErrno:
		return Outcome{Blocked, errno.Error()}
	}
	return Outcome{Blocked, err.Error()}
}

// exhausted reports whether an error is a want of resources, which says nothing of the sandbox.
func exhausted(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno == syscall.EMFILE || errno == syscall.ENFILE || errno == syscall.ENOMEM || errno == syscall.EAGAIN
}

// unable is the error of a probe that could not make its attempt.
type unable string

func (u unable) Error() string { return string(u) }

const errNoProc unable = "there is no /proc to look at"

var errNotFound = errors.New("not found")

func number(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, unable(fmt.Sprintf("%q is no number", text))
	}
	return n, nil
}
