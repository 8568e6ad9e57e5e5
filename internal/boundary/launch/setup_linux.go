package launch

import (
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/wire"
)

// A Setup says how to start this program as a setup stage, in new namespaces with the user's own ids.
type Setup struct {
	Name         string
	Capabilities []uintptr // without these, an exec as an ordinary uid would lose what the new user namespace granted
	Sockets      int       // it gets them from descriptor 3 on
}

// A Stage is one that has been started. It does nothing until it has its plan.
type Stage struct {
	*Child
	Sockets []*net.UnixConn
	input   io.WriteCloser
}

// NewNamespaces puts a child in new namespaces, with the user's own ids.
func NewNamespaces(capabilities []uintptr) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Cloneflags: Namespaces, UidMappings: IdentityMap(os.Geteuid()), GidMappings: IdentityMap(os.Getegid()), AmbientCaps: capabilities}
}

// SpareFDs is the most empty places that a stage gets in its ExtraFiles. It holds a descriptor for each mount, and a process
// with threads waits 8 ms whenever its table of them grows. The places make it grow before the exec.
const SpareFDs = 300

// WithSpareFDs adds those.
func WithSpareFDs(files []*os.File) []*os.File {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // which cannot fail
	return append(files, make([]*os.File, min(SpareFDs, limit.Cur/2))...)
}

// Start starts the stage.
func (s Setup) Start() (_ *Stage, err error) {
	program, err := Self()
	if err != nil {
		return nil, err
	}
	stage := &Stage{}
	defer func() {
		if err != nil {
			stage.closeSockets()
		}
	}()
	// It does one thing at a time, and starts sooner with fewer threads.
	cmd := &exec.Cmd{Path: program, Args: []string{s.Name}, Env: []string{"GOMAXPROCS=1"}, SysProcAttr: NewNamespaces(s.Capabilities)}
	for range s.Sockets {
		ours, theirs, err := SocketPair()
		if err != nil {
			return nil, err
		}
		defer theirs.Close()
		stage.Sockets, cmd.ExtraFiles = append(stage.Sockets, ours), append(cmd.ExtraFiles, theirs)
	}
	cmd.ExtraFiles = WithSpareFDs(cmd.ExtraFiles)
	if stage.input, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if stage.Child, err = Start(cmd); err != nil {
		return nil, ExplainDenial(err)
	}
	return stage, nil
}

// StartWaiting starts an engine as a Stage. It gets one socket as descriptor 3, and waits for what it is told on 4.
func StartWaiting(cmd *exec.Cmd) (*Stage, error) {
	ours, theirs, err := SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	stage := &Stage{Sockets: []*net.UnixConn{ours}}
	told, input, err := os.Pipe()
	if err == nil {
		defer told.Close()
		stage.input, cmd.ExtraFiles = input, []*os.File{theirs, told}
		if stage.Child, err = StartEngine(cmd); err == nil {
			return stage, nil
		}
		input.Close()
	}
	stage.closeSockets()
	return nil, err
}

// Prewarm starts a stage in the background. Take gives that one first, and then new ones. Drop ends it, unless it has been taken.
func Prewarm(start func() (*Stage, error)) (take func() (*Stage, error), drop func()) {
	first, taken := sync.OnceValues(start), false
	go func() { _, _ = first() }() // take gives both
	take = func() (*Stage, error) {
		if taken {
			return start()
		}
		taken = true
		return first()
	}
	return take, func() {
		if stage, err := first(); err == nil && !taken {
			stage.End()
		}
	}
}

// SendPlan gives a stage its plan. If that fails, the stage has ended and says why.
func SendPlan[Plan any](s *Stage, plan Plan) {
	_ = wire.Send(s.input, plan)
	s.input.Close()
}

// SendInput is SendPlan for an engine.
func (s *Stage) SendInput(text []byte) {
	_, _ = s.input.Write(text)
	s.input.Close()
}

// End kills a stage, which as PID 1 is the end of all in its namespaces, and gives its complaint.
func (s *Stage) End() string {
	_ = s.Kill() // it may have ended
	defer s.closeSockets()
	defer s.input.Close()
	return s.Stderr()
}

func (s *Stage) closeSockets() {
	for _, socket := range s.Sockets {
		socket.Close()
	}
}
