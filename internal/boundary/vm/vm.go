// Package vm is the two boundaries that give a room a kernel of its own.
//
// The machine has no network device and no shared folder. Two programs on the host deal with it, each in a jail: the
// monitor, which sees only the machine's own files, and the file sync, which sees only the room's mounts and copies them in and out.
package vm

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/vm/inside"
	"github.com/agent-room/room/internal/cgroup"
	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/image"
)

// Boundary implements boundary.Boundary.
type Boundary struct {
	Full bool // a whole PC with root inside, and not a microVM
}

// What a machine has unless its options say.
const (
	defaultMemory = 2 << 30
	leastMemory   = 256 << 20
	defaultCPUs   = 4 // with KVM; emulated ones mostly wait for each other
	mostCPUs      = 32
)

// A machinePlan is a request that has been checked, with the image and the programs that it needs.
type machinePlan struct {
	boundary.Request
	full    bool
	screen  string // the socket of the desktop, if there is one
	vmm     vmm
	program string
	image   *image.Image
	group   *cgroup.Group
	noKVM   error // why the machine is emulated
	primed  bool  // A machine with a blank lasting disk has already tried to save its state.
}

// Configure implements boundary.Boundary.
func (b Boundary) Configure(o boundary.Options) (boundary.Options, error) {
	if err := o.CheckCopies(); err != nil {
		return o, err
	}
	if b.Full && !o.Nested {
		return o, errors.New("in the vm boundary the command is root, so nothing keeps it from making sandboxes; drop --nested=false, or use --boundary microvm")
	}
	if !b.Full && o.Desktop {
		return o, errors.New("the microvm boundary has no --desktop and no disk that lasts; use --boundary vm")
	}
	o.Image = cmp.Or(o.Image, image.Usual(o.Desktop))
	return o, o.CheckOnly(boundary.FlagImage, boundary.FlagVMM, boundary.FlagDisk, boundary.FlagDesktop)
}

// Prepare implements boundary.Boundary.
func (b Boundary) Prepare(_ context.Context, config boundary.Config) (boundary.Pending, error) {
	if _, err := b.plan(config.Preview()); err != nil {
		return nil, err
	}
	return boundary.NoPrewarm(config, b.start), nil
}

// Cleanup implements boundary.Boundary. All that lasts is in Host.Lasting, which is the caller's.
func (Boundary) Cleanup(context.Context, boundary.Config, boundary.Leftovers) error { return nil }

// Identify implements boundary.Identifier. It names the monitor, if the user has chosen one.
func (Boundary) Identify(_ context.Context, config boundary.Config) (boundary.Identity, error) {
	if config.VMM == "" {
		return boundary.Identity{}, nil
	}
	program, err := findMonitor(config.Preview())
	return boundary.Identity{Program: program}, err
}

// start boots the machine. If it does not boot with KVM, it is tried again emulated.
func (b Boundary) start(ctx context.Context, request boundary.Request) (*boundary.Instance, error) {
	p, err := b.plan(request)
	if err != nil {
		return nil, err
	}
	if err := p.keepMachine(); err != nil {
		return nil, err
	}
	m, err := p.start(ctx)
	if errors.Is(err, errNotBooted) && p.noKVM == nil && p.vmm.emulates && ctx.Err() == nil {
		p.noKVM = errKVMFails
		if m, err = p.start(ctx); err == nil {
			p.rememberKVMFails()
		}
	}
	if err != nil {
		return nil, err
	}
	return p.instance(m), nil
}

func (p *machinePlan) instance(m *machine) *boundary.Instance {
	instance := &boundary.Instance{
		Wire:      m.wire,
		Env:       p.image.Env,
		OwnKernel: true,
		Root:      p.full,
		Sync:      m.syncer.Sync,
		Finish:    m.finish,
		Remarks:   m.files.Remarks,
		Stop:      m.stop,
	}
	if p.Limits.Memory > 0 {
		instance.MemoryKills = func() int { return m.memoryKills }
	}
	if p.Desktop {
		instance.Desktop = p.screen
		instance.Env = append(slices.Clone(instance.Env), "DISPLAY="+inside.Display)
	}
	note := boundary.Note{Text: "the machine runs under " + p.vmm.name + " with KVM; room has not yet been run on real hardware that way"}
	if p.noKVM != nil {
		note.Code = failure.Emulated
		note.Text = fmt.Sprintf("the machine is emulated, since %v; that is slow, and QEMU does not support emulation as a security boundary", p.noKVM)
	}
	instance.Notes = []boundary.Note{note}
	return instance
}

// newPlan begins a plan. Only a full machine keeps a disk between runs.
func (b Boundary) newPlan(request boundary.Request) *machinePlan {
	p := &machinePlan{Request: request, full: b.Full}
	if !b.Full {
		p.Lasting = ""
	}
	if p.Desktop {
		p.screen = desktopSocket(p.Host)
	}
	return p
}

// desktopSocket returns a path in a folder of its own. It is the same on each run, unless the state's path is too long for a socket.
func desktopSocket(host boundary.Host) string {
	const longest = 107
	if path := fmt.Sprintf("%s/desktop-%.6x/vnc", host.StateDir, sha256.Sum256([]byte(host.RoomDir))); len(path) <= longest {
		return path
	}
	return "/tmp/room-desktop-" + rand.Text() + "/vnc"
}

// plan checks a request, and finds the image and the programs that it needs.
func (b Boundary) plan(request boundary.Request) (p *machinePlan, err error) {
	p = b.newPlan(request)
	if p.vmm, err = findVMM(request.VMM); err != nil {
		return nil, err
	}
	if err := b.refuse(p); err != nil {
		return nil, err
	}
	if p.image, err = p.findImage(); err != nil {
		return nil, err
	}
	if p.program, err = findMonitor(request); err != nil {
		return nil, err
	}
	if _, err := findFormatter(request); err != nil {
		return nil, err
	}
	if p.noKVM = Accelerated(); p.noKVM == nil && p.vmm.emulates && p.knowsKVMFails() {
		p.noKVM = errKVMFails
	}
	switch {
	case p.noKVM != nil && !p.vmm.emulates:
		return nil, fmt.Errorf("%s needs KVM, and %w; drop --vmm, and QEMU emulates the machine", p.vmm.name, p.noKVM)
	case p.vmm.needsELF && !p.image.Kernel.ELF:
		return nil, fmt.Errorf("%s boots only an unpacked kernel, which the image %s does not have; drop --vmm, or use an image from room image build", p.vmm.name, request.Image)
	case request.Desktop && !p.image.Desktop:
		return nil, fmt.Errorf("the machine's image, %s, has no desktop; use one from room image build --desktop, in a new room or after room reset", p.image.Name)
	}
	var share cgroup.Limits // Whole processors need no cgroup.
	if cpus := request.Limits.CPUs; cpus != math.Trunc(cpus) {
		share.CPUs = cpus
	}
	if p.group, err = cgroup.Find(share); err != nil {
		return nil, fmt.Errorf("%w; a whole number needs none", err)
	}
	return p, engine.CheckStatic("/proc/self/exe")
}

// refuse names what a machine cannot honour.
func (b Boundary) refuse(p *machinePlan) error {
	switch {
	case runtime.GOARCH != "amd64":
		return fmt.Errorf("the %s boundary is only for x86-64 machines; use --boundary gvisor", p.Boundary)
	case b.Full && p.vmm.name != qemu.name:
		return fmt.Errorf("the vm boundary runs only on QEMU; drop --vmm, or use --boundary microvm")
	case p.Limits.Memory != 0 && p.Limits.Memory < leastMemory:
		return fmt.Errorf("--memory is all that the machine has, its kernel included; give %dM or more", leastMemory>>20)
	case p.Limits.Pids != 0 && (b.Full || os.Geteuid() == 0):
		return errors.New("--pids cannot be enforced on root in a machine of its own; drop it, since --memory and --cpus bound all that the machine takes")
	case p.HasPins():
		return fmt.Errorf("the %s boundary works on copies, so edits cannot land in the project; use --workspace copy", p.Boundary)
	}
	return nil
}

func (p *machinePlan) store() image.Store { return image.Store{Dir: p.Images} }

func (p *machinePlan) hardware() hardware {
	h := hardware{
		memory:  cmp.Or(p.Limits.Memory, defaultMemory) >> 20,
		cpus:    min(int(math.Ceil(p.Limits.CPUs)), runtime.NumCPU(), mostCPUs),
		full:    p.full,
		desktop: p.Desktop,
		kvm:     p.noKVM == nil,
		disks:   []disk{{imageInJail, true}, {scratchInJail, false}},
	}
	if h.cpus == 0 && h.kvm {
		h.cpus = min(runtime.NumCPU(), defaultCPUs)
	}
	h.cpus = max(h.cpus, 1)
	if p.Lasting != "" {
		h.disks = append(h.disks, disk{lastingInJail, false})
	}
	return h
}

// Monitors lists the names that --vmm takes, the default first. Only that one has been run for real.
func Monitors() (names []string) {
	for _, v := range vmms {
		names = append(names, v.name)
	}
	return names
}

// CheckVMM refuses a name that is not one of the Monitors.
func CheckVMM(name string) error {
	_, err := findVMM(name)
	return err
}

// ImageHasAgent reports whether the image that a Config would boot was built with an agent.
func (b Boundary) ImageHasAgent(config boundary.Config, agent string) bool {
	i, err := b.newPlan(config.Preview()).findImage()
	return err == nil && slices.Contains(i.Agents, agent)
}

func findVMM(name string) (vmm, error) {
	if i := slices.Index(Monitors(), cmp.Or(name, qemu.name)); i >= 0 {
		return vmms[i], nil
	}
	return vmm{}, fmt.Errorf("there is no monitor %.80q; use one of %s", name, strings.Join(Monitors(), ", "))
}

// findMonitor finds the program of the monitor that a request would run.
func findMonitor(request boundary.Request) (string, error) {
	v, err := findVMM(request.VMM)
	if err != nil {
		return "", err
	}
	return engine.Find(request, v.program, v.install)
}
