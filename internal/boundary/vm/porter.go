package vm

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/boundary/process"
	"github.com/agent-room/room/internal/boundary/tree"
	"github.com/agent-room/room/internal/boundary/vm/inside"
	"github.com/agent-room/room/internal/mirror"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/wire"
)

// PorterName is the name under which this program copies a room's mounts to a machine and back. Its cell has those
// mounts as a room on this kernel would, so the host's kernel enforces what is covered, overlaid and read-only.
const PorterName = "room:porter"

// Over this descriptor, the porter gets its errand and then the files channel.
const errandFD = wire.FD

const spoolFD = errandFD + 1

const progressLine = "\x00%d %d\n" // which no remark can look like

type errand struct {
	Trees  []mirror.Tree
	Limits mirror.Limits
}

// Porter runs the porter. Its standard output is remarks and progress, a line each.
func Porter() int {
	err := fmt.Errorf("%s is a part of room that only room can start", PorterName)
	if os.Getpid() == 1 {
		err = carry()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, strings.ReplaceAll(err.Error(), "\n", "; "))
		return wire.StatusFailed
	}
	return 0
}

func carry() error {
	conn, err := net.FileConn(os.NewFile(errandFD, "errand"))
	if err != nil {
		return err
	}
	e, err := wire.Receive[errand](conn, wire.FromHost)
	if err != nil {
		return err
	}
	channel, err := launch.ReceiveFile(conn.(*net.UnixConn))
	if err != nil {
		return nil //nolint:nilerr // the machine has not started
	}
	host := mirror.Host{Trees: e.Trees, Limits: e.Limits, Spool: os.NewFile(spoolFD, "spool"), Note: func(remark string) { fmt.Println(text.Line(remark)) }}
	host.Progress = func(done, total int) { fmt.Printf(progressLine, done, total) }
	return host.Serve(channel)
}

// trees gives each mount that shows, parents first, with the mount points that it has in it.
func trees(mounts []boundary.Mount) (all []mirror.Tree, places []inside.Place) {
	writable := map[string]bool{}
	for _, m := range mounts {
		writable[m.Target] = m.Writable
	}
	for _, target := range slices.Sorted(maps.Keys(writable)) {
		for i, parent := range slices.Backward(all) {
			if rest, ok := strings.CutPrefix(target, parent.Path+"/"); ok {
				all[i].Covered = append(all[i].Covered, rest)
				break
			}
		}
		all, places = append(all, mirror.Tree{Path: target, Writable: writable[target]}), append(places, inside.Place{Target: target, Writable: writable[target]})
	}
	return all, places
}

type porter struct {
	*launch.Child
	errands *net.UnixConn
	places  []inside.Place
	said    chan []string
}

func (p *plan) startPorter() (*porter, error) {
	spool, err := os.Create(filepath.Join(p.Dir, "spool")) // which loses its name with the folder
	if err != nil {
		return nil, err
	}
	defer spool.Close()
	mounts := slices.Clone(p.Mounts)
	for i, m := range mounts {
		if m.Work != "" { // the kernel takes none that a volatile overlay has had, and this may be a second porter
			if mounts[i].Work, err = os.MkdirTemp(m.Work, ""); err != nil {
				return nil, err
			}
		}
	}
	errands, theirs, err := launch.SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	remarks, output, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, errands.Close())
	}
	defer output.Close()
	carrier := &porter{errands: errands, said: make(chan []string, 1)}
	go func() {
		defer remarks.Close()
		carrier.said <- readRemarks(remarks, p.Machine.Progress)
		close(carrier.said)
	}()
	cell := process.Cell{Plan: tree.Plan{Mounts: mounts}, Path: boundary.Program, Args: []string{PorterName, p.label()}, Files: []*os.File{theirs, spool}, Stdout: output}
	if carrier.Child, err = cell.Start(); err != nil {
		return nil, errors.Join(err, errands.Close())
	}
	const bytesPerFile, mostFiles = 4 << 10, 2 << 20
	e := errand{Limits: mirror.Limits{Bytes: p.diskSize(), Files: int(min(p.diskSize()/bytesPerFile, mostFiles))}}
	e.Trees, carrier.places = trees(p.Mounts)
	_ = wire.Send(errands, e) // if this fails it has ended, and says why
	return carrier, nil
}

// connect gives the porter its channel, and closes that here.
func (p *porter) connect(channel *net.UnixConn) {
	defer channel.Close()
	ours, errOurs := p.errands.SyscallConn()
	theirs, errTheirs := channel.SyscallConn()
	if cmp.Or(errOurs, errTheirs) == nil {
		_ = ours.Control(func(to uintptr) {
			_ = theirs.Control(func(fd uintptr) { _ = launch.SendFile(int(to), int(fd)) }) // if this fails it has ended, and says why
		})
	}
}

// failure is for a porter that has ended.
func (p *porter) failure() error { return launch.Failure(p.Complaint()) }

// stop comes after the machine's end, which the porter takes as the sign to clear what it had staged.
func (p *porter) stop() {
	p.errands.Close()
	select {
	case <-p.Ended:
	case <-time.After(10 * time.Second):
		_ = p.Kill()
		<-p.Ended
	}
}

func (p *porter) remarks() []string {
	p.stop()
	return <-p.said
}

func readRemarks(output io.Reader, progress func(what string, done, total int)) (remarks []string) {
	const what, most = "copying files into the machine", 32
	if progress != nil {
		progress(what, 0, 1)
	}
	for lines := bufio.NewScanner(output); lines.Scan() && len(remarks) < most; {
		var done, total int
		if _, err := fmt.Sscanf(lines.Text()+"\n", progressLine, &done, &total); err != nil {
			remarks = append(remarks, lines.Text())
		} else if progress != nil && total > 0 {
			progress(what, done, total)
		}
	}
	_, _ = io.Copy(io.Discard, output)
	return remarks
}
