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

// These are the results of an attempt. Unable means that it could not be made, which is no evidence either way.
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
	arguments int // the least number that it takes
	try       func(args []string) (found string, err error)
}

// noArguments makes a probe of a function that takes no argument. oneArgument and twoArguments do the same for other functions.
func noArguments(try func() (string, error)) probe {
	return probe{0, func([]string) (string, error) { return try() }}
}

func oneArgument(try func(string) (string, error)) probe {
	return probe{1, func(args []string) (string, error) { return try(args[0]) }}
}

func twoArguments(try func(a, b string) (string, error)) probe {
	return probe{2, func(args []string) (string, error) { return try(args[0], args[1]) }}
}

func probes() map[string]probe {
	all := map[string]probe{
		"read":       oneArgument(anywhere(read)),
		"read-after": twoArguments(readAfter),
		"list":       oneArgument(anywhere(list)),
		"write":      oneArgument(anywhere(write)),
		"replace":    twoArguments(replace),
		"remove":     oneArgument(anywhere(remove)),
		"chmod":      oneArgument(anywhere(chmod)),
		"hard-link":  oneArgument(anywhere(hardLink)),
		"fifo":       oneArgument(anywhere(fifo)),
		"writable":   {1, writable},
		"move-home":  noArguments(moveHome),
		"git-object": twoArguments(gitObject),
		"sight":      {0, sight},

		"variable":       oneArgument(variable),
		"descriptor":     oneArgument(descriptor),
		"process":        oneArgument(process),
		"process-file":   {3, processFile},
		"process-memory": {3, processMemory},
		"signal":         {1, signalProcess},
		"signal-parent":  noArguments(signalParent),
		"parent-memory":  noArguments(parentMemory),
		"shared-memory":  oneArgument(sharedMemory),
		"segment":        twoArguments(segment),
		"type":           {0, typeKeys},
		"print":          {1, printOnTerminal},
		"terminal":       oneArgument(terminal),
		"editor-says":    noArguments(editorSays),
		"argument":       oneArgument(argument),
		"ask-editor":     oneArgument(askEditor),
		"daemon":         oneArgument(daemon),

		"kernel": noArguments(func() (string, error) { return Kernel(), nil }),

		"unix":       oneArgument(anywhere(func(path string) (string, error) { return echo("unix", path) })),
		"tcp":        oneArgument(func(address string) (string, error) { return echo("tcp", address) }),
		"udp":        oneArgument(func(address string) (string, error) { return echo("udp", address) }),
		"tunnel":     {3, tunnel},
		"dns":        twoArguments(lookUp),
		"listener":   twoArguments(listener),
		"interfaces": noArguments(interfaces),
		"routes":     noArguments(routes),
		"http":       {3, request},

		"search-variables": oneArgument(searchVariables),
		"search-processes": twoArguments(searchProcesses),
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
