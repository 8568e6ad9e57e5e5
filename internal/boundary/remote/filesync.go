// Package remote keeps the files of a guest that shares no folder with the host: a virtual machine or a pod.
//
// A FileSync is the process that sends the room's mounts to the guest and writes its changes back, with package mirror.
// It runs in a process.Jail that has those mounts as a room on this kernel would, so the host's kernel enforces what is
// covered, overlaid and read-only. A Syncer decides when the guest is asked for its changes.
package remote

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/boundary/process"
	"github.com/agent-room/room/internal/boundary/rootmount"
	"github.com/agent-room/room/internal/mirror"
	"github.com/agent-room/room/internal/overlay"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/wire"
)

// StageName is the name under which this program is the file sync. Process lists show it.
const StageName = "room:porter"

// These are the file sync's descriptors.
const (
	controlFD = wire.FD       // carries the Config, and then the descriptor of the files channel
	spoolFD   = controlFD + 1 // see mirror.Host.Spool
)

// progressLine is the format of a report of progress. Remarks go through text.Line, so none can begin with a NUL.
const progressLine = "\x00%d %d\n"

// A Config says what a file sync copies. A pod's record stores it as JSON, so its keys do not change.
type Config struct {
	Trees        []mirror.Tree
	Limits       mirror.Limits
	Resumed      bool                // see mirror.Host
	LostAndFound mirror.LostAndFound `json:"Refuge,omitzero"` // Start sets it.
}

// DefaultDisk is how many bytes a guest's files may take, unless the user gives --disk.
const DefaultDisk = 32 << 30

// NewConfig returns a Config with one tree for each visible mount, parents first, and with the limits for a disk of that
// size.
func NewConfig(mounts []boundary.Mount, disk int64) Config {
	const bytesPerFile, mostFiles = 4 << 10, 2 << 20
	config := Config{Limits: mirror.Limits{Bytes: disk, Files: int(min(disk/bytesPerFile, mostFiles))}}
	for _, m := range rootmount.Visible(mounts) {
		for i, parent := range slices.Backward(config.Trees) {
			if rest, ok := strings.CutPrefix(m.Target, parent.Path+"/"); ok {
				config.Trees[i].Covered = append(config.Trees[i].Covered, rest)
				break
			}
		}
		config.Trees = append(config.Trees, mirror.Tree{Path: m.Target, Writable: m.Writable})
	}
	return config
}

// RunFileSync is the file sync's stage. It writes remarks and progress to standard output, a line each.
func RunFileSync() int {
	err := fmt.Errorf("%s is a part of room that only room can start", StageName)
	if os.Getpid() == 1 {
		err = serveFiles()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, strings.ReplaceAll(err.Error(), "\n", "; "))
		return wire.StatusFailed
	}
	return 0
}

func serveFiles() error {
	conn, err := net.FileConn(os.NewFile(controlFD, "control"))
	if err != nil {
		return err
	}
	config, err := wire.Receive[Config](conn, wire.MaxHostMessage)
	if err != nil {
		return err
	}
	for _, t := range config.Trees {
		overlay.ReleaseInBackground(t.Path)
	}
	channel, err := launch.ReceiveFile(conn.(*net.UnixConn))
	if err != nil {
		return nil //nolint:nilerr // the guest has not started
	}
	host := mirror.Host{
		Trees:        config.Trees,
		Limits:       config.Limits,
		Resumed:      config.Resumed,
		LostAndFound: config.LostAndFound,
		Spool:        os.NewFile(spoolFD, "spool"),
		Note:         func(remark string) { fmt.Println(text.Line(remark)) },
		Progress:     func(done, total int) { fmt.Printf(progressLine, done, total) },
	}
	return host.Serve(channel)
}

// A FileSync is the host's handle on a file sync's process.
type FileSync struct {
	*launch.Child
	control      *net.UnixConn
	remarks      chan []string
	lostAndFound string // the folder's path, or "" if none is needed
}

// lostAndFoundDir is in the state's folder and not in the room's, so that --rm takes nothing from it.
const lostAndFoundDir = "from-room"

// makeLostAndFound makes a folder for work that has no place in its mount, if there can be any.
func makeLostAndFound(request boundary.Request, config Config) (dir string, err error) {
	isFile := func(m boundary.Mount) bool {
		info, err := os.Stat(m.Source)
		return m.Writable && err == nil && !info.IsDir()
	}
	isLost := func(t mirror.Tree) bool { return t.Lost }
	needed := slices.ContainsFunc(request.Mounts, isFile) || slices.ContainsFunc(config.Trees, isLost)
	if request.StateDir == "" || !needed {
		return "", nil
	}
	parent := filepath.Join(request.StateDir, lostAndFoundDir)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, Label(request)+"-")
}

// Start starts a file sync over a request's mounts. Host.Dir has to exist, and may be removed afterwards.
func Start(request boundary.Request, config Config) (_ *FileSync, err error) {
	spool, err := os.Create(filepath.Join(request.Dir, "spool"))
	if err != nil {
		return nil, err
	}
	defer spool.Close()
	mounts := slices.Clone(request.Mounts)
	for i, m := range mounts {
		if m.Work != "" { // The kernel may still hold the overlay's work folder for an earlier file sync.
			if mounts[i].Work, err = os.MkdirTemp(m.Work, ""); err != nil {
				return nil, err
			}
		}
	}
	lostAndFound, err := makeLostAndFound(request, config)
	if err != nil {
		return nil, err
	} else if lostAndFound != "" {
		config.LostAndFound = mirror.LostAndFound{Path: "/" + filepath.Base(lostAndFound), Shown: lostAndFound}
		mounts = append(mounts, boundary.Mount{Source: lostAndFound, Target: config.LostAndFound.Path, Writable: true})
		defer func() {
			if err != nil {
				os.Remove(lostAndFound)
			}
		}()
	}
	control, theirs, err := launch.SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	remarks, output, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, control.Close())
	}
	defer output.Close()
	p := &FileSync{control: control, lostAndFound: lostAndFound, remarks: make(chan []string, 1)}
	go func() {
		defer remarks.Close()
		p.remarks <- readRemarks(remarks, request.Progress)
		close(p.remarks)
	}()
	jail := process.Jail{
		Plan:   rootmount.Plan{Mounts: mounts},
		Path:   boundary.Program,
		Args:   []string{StageName, Label(request)},
		Files:  []*os.File{theirs, spool},
		Stdout: output,
	}
	if p.Child, err = jail.Start(); err != nil {
		return nil, errors.Join(err, control.Close())
	}
	_ = wire.Send(control, config) // If this fails, the process has ended, and Failure says why.
	return p, nil
}

// Label returns the room's name, by which a process list shows whose a process is.
func Label(request boundary.Request) string { return filepath.Base(filepath.Dir(request.Dir)) }

// Connect passes the guest's files channel to the file sync, and closes it in this process.
func (p *FileSync) Connect(channel *net.UnixConn) {
	defer channel.Close()
	ours, errOurs := p.control.SyscallConn()
	theirs, errTheirs := channel.SyscallConn()
	if cmp.Or(errOurs, errTheirs) == nil {
		_ = ours.Control(func(to uintptr) {
			_ = theirs.Control(func(fd uintptr) { _ = launch.SendFile(int(to), int(fd)) }) // If this fails, the process has ended, and Failure says why.
		})
	}
}

// Failure waits for the file sync to end, and returns its error, if it had one.
func (p *FileSync) Failure() error { return launch.Failure(p.Stderr()) }

// EndedEarly is the error for a file sync that has ended while its guest, a "machine" or a "pod", was running.
func (p *FileSync) EndedEarly(guest string) error {
	if err := p.Failure(); err != nil {
		return err
	}
	return fmt.Errorf("the process that brings the %s's files back has ended; they are kept as of their last sync, so run it again", guest)
}

// Stop waits for the file sync to end, and kills it if it does not. Close the files channel first, so that it can clear what
// it had staged.
func (p *FileSync) Stop() {
	p.control.Close()
	select {
	case <-p.Ended:
	case <-time.After(10 * time.Second):
		_ = p.Kill()
		<-p.Ended
	}
	if p.lostAndFound != "" {
		os.Remove(p.lostAndFound) // This removes only an empty folder.
	}
}

// Remarks stops the file sync, and gives what it has said of files that were not copied as they are.
func (p *FileSync) Remarks() []string {
	p.Stop()
	return <-p.remarks
}

func readRemarks(output io.Reader, progress func(what string, done, total int)) (remarks []string) {
	const what, most = "copying files into the room", 32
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
