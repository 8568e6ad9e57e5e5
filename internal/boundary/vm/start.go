package vm

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/boundary/process"
	"github.com/agent-room/room/internal/boundary/remote"
	"github.com/agent-room/room/internal/boundary/rootmount"
	"github.com/agent-room/room/internal/boundary/vm/inside"
	"github.com/agent-room/room/internal/hostpath"
)

var (
	errNotBooted   = errors.New("the machine did not start")
	errNotRestored = errors.New("the machine did not wake from its saved state")
	errPrimed      = errors.New("the machine has booted only to save its state")
)

// start boots or restores a machine, and fills it.
func (p *plan) start(ctx context.Context) (*machine, error) {
	m, err := p.try(ctx)
	if errors.Is(err, errNotRestored) { // the state has been dropped
		m, err = p.try(ctx)
	}
	if p.primed = errors.Is(err, errPrimed); p.primed {
		m, err = p.try(ctx)
	}
	return m, err
}

func (p *plan) try(ctx context.Context) (_ *machine, err error) {
	if err := cmp.Or(os.RemoveAll(p.Dir), os.MkdirAll(p.Dir, 0o700)); err != nil {
		return nil, err
	}
	defer os.RemoveAll(p.Dir)
	scratch, err := os.OpenFile(filepath.Join(p.Dir, "scratch"), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	defer scratch.Close()
	h := p.hardware()
	saved := p.savedPath(h)
	var state *os.File
	if p.vmm.emulates {
		state, _ = openSaved(saved, scratch, p.diskSize()) // without one, it boots
		defer state.Close()
	}
	// Every room starts from a saved state, so the machine that makes it must not have seen one's own disk.
	lasting, blank := p.lastingDisk(), state == nil && p.vmm.emulates && p.Lasting != "" && !p.primed
	if blank {
		lasting = filepath.Join(p.Dir, "blank")
		if err := cmp.Or(os.WriteFile(lasting, nil, 0o600), os.Truncate(lasting, p.diskSize())); err != nil {
			return nil, err
		}
	} else if state == nil && p.Lasting != "" {
		saved = ""
	}
	jail, err := p.jail(h, scratch, lasting, state != nil)
	if err != nil {
		return nil, err
	}
	m := newMachine(p)
	defer func() {
		if err != nil {
			_ = m.stop() // err says more
		}
	}()
	if err := m.startMonitor(jail, state); err != nil {
		return nil, err
	}
	syncConfig := remote.NewConfig(p.Mounts, p.diskSize())
	if m.files, err = remote.Start(p.Request, syncConfig); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { m.fail(context.Cause(ctx)) })()
	if state == nil {
		err = m.boot(saved, scratch)
	} else if m.qmp.resume() != nil {
		m.fail(nil) // it is explained below
	}
	if err == nil && blank {
		err = errPrimed
	}
	if err != nil {
		return nil, err
	}
	os.RemoveAll(p.Dir) // the jail has its mounts, so nothing is left however the run ends, and the machine is not sent its own disk
	seed := make([]byte, 64)
	rand.Read(seed)
	setup := inside.Setup{Seed: seed, Now: time.Now(), Nested: p.Nested}
	for _, t := range syncConfig.Trees {
		setup.Places = append(setup.Places, inside.Place{Target: t.Path, Writable: t.Writable})
	}
	if !p.full {
		setup.UID, setup.GID = os.Geteuid(), os.Getegid()
	}
	if err := m.populate(setup); err != nil && state != nil && !m.heard && m.isOwnFault(err) {
		os.Remove(saved)
		return nil, fmt.Errorf("%w: %w", errNotRestored, err)
	} else if err != nil {
		return nil, err
	}
	return m, m.showScreen(p.screen)
}

// jail gives the monitor its files. Besides those it sees the system's programs and libraries, since it is one of them.
func (p *plan) jail(h hardware, scratch *os.File, lasting string, restoring bool) (process.Jail, error) {
	program, err := filepath.EvalSymlinks(p.program)
	if err != nil {
		return process.Jail{}, err
	}
	cmdline, initrd, config := h.cmdline(), filepath.Join(p.Dir, "initrd"), filepath.Join(p.Dir, "config")
	if restoring { // QEMU wants the same options, and takes their contents from the state
		err = os.WriteFile(initrd, []byte{0}, 0o600)
	} else {
		if !h.kvm {
			cmdline += clockRate()
		}
		err = cmp.Or(scratch.Truncate(0), p.format(scratch.Name(), false), p.writeInitrd(initrd, h))
	}
	args, settings := p.vmm.configure(h, cmdline)
	if restoring {
		args = append(args, "-incoming", fmt.Sprint("fd:", stateFD))
	}
	c := process.Jail{Path: program, Args: append([]string{p.vmm.program + " for " + remote.Label(p.Request)}, args...), Group: p.group, LargestFile: max(p.diskSize(), 2*h.memory<<20), Plan: rootmount.Plan{
		System: []string{"/usr", "/lib", "/lib64", "/nix/store", "/etc/ld.so.cache", "/etc/alternatives"},
		Mounts: []boundary.Mount{
			{Source: program, Target: program}, {Source: p.image.Kernel.File(), Target: kernelInJail}, {Source: initrd, Target: initrdInJail},
			{Source: p.image.Root(), Target: imageInJail}, {Source: scratch.Name(), Target: scratchInJail, Writable: true},
		},
	}}
	if prefix := filepath.Dir(filepath.Dir(program)); !hostpath.Below(program, "/usr") { // an installation of its own has its libraries and firmware beside it
		c.System = append(c.System, prefix+"/share/qemu")
	}
	if settings != nil {
		err, c.Mounts = cmp.Or(err, os.WriteFile(config, settings, 0o600)), append(c.Mounts, boundary.Mount{Source: config, Target: configInJail})
	}
	if p.Lasting != "" {
		c.Mounts = append(c.Mounts, boundary.Mount{Source: lasting, Target: lastingInJail, Writable: true})
	}
	if h.kvm {
		c.Devices = []string{"kvm"}
	}
	return c, err
}

// startMonitor gives every monitor the same descriptors. One with a vsock uses only its standard output.
func (m *machine) startMonitor(jail process.Jail, state *os.File) (err error) {
	for range qmpFD - channelFD + 1 {
		ours, theirs, err := launch.SocketPair()
		if err != nil {
			return err
		}
		defer theirs.Close()
		m.sockets, jail.Files = append(m.sockets, ours), append(jail.Files, theirs)
	}
	if jail.Stdout = jail.Files[consoleFD-channelFD]; state != nil {
		jail.Files = append(jail.Files, state)
	}
	if m.monitor, err = jail.Start(); err != nil {
		return err
	}
	go func() {
		defer close(m.printed)
		_, _ = io.Copy(&m.console, m.sockets[consoleFD-channelFD])
	}()
	m.qmp = newQMP(m.sockets[qmpFD-channelFD])
	return nil
}

// boot waits for the init to be ready, and saves that state.
func (m *machine) boot(saved string, scratch *os.File) (err error) {
	if m.plan.vmm.transport == inside.Vsock {
		err = m.dialChannels()
	}
	if err == nil {
		_, err = m.await(m.bootPatience())
	}
	if err == nil && m.plan.vmm.emulates && saved != "" {
		if err = save(saved, m.qmp, scratch, 2*m.plan.hardware().memory<<20); err != nil {
			err = m.explain(err)
		}
	}
	if err != nil && m.isOwnFault(err) {
		return fmt.Errorf("%w: %w", errNotBooted, err)
	}
	return err
}

func (m *machine) bootPatience() int {
	if m.plan.noKVM == nil {
		return patience / 4
	}
	return patience
}

func (m *machine) dialChannels() error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), time.Duration(m.bootPatience())*inside.Heartbeat, silence(m.bootPatience()))
	defer cancel()
	go func() {
		<-m.monitor.Ended
		cancel()
	}()
	for i := range inside.Channels {
		conn, err := dialVsock(ctx, fmt.Sprint("/proc/", m.monitor.Pid, "/root", vsockInJail))
		if errors.Is(err, context.Canceled) {
			return m.explain(nil)
		} else if err != nil {
			return m.explain(err)
		}
		m.sockets[i].Close()
		m.sockets[i] = conn
	}
	return nil
}

func (m *machine) showScreen(path string) (err error) {
	if path == "" {
		return nil
	}
	os.Remove(path)                            // which a killed run leaves
	_ = os.MkdirAll(filepath.Dir(path), 0o700) // the next step fails too
	if m.screen, err = net.ListenUnix("unix", &net.UnixAddr{Name: path}); err != nil {
		return fmt.Errorf("making the desktop's socket: %w", err)
	}
	go m.qmp.serveScreen(m.screen)
	return os.Chmod(path, 0o600)
}
