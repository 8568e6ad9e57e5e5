// Package vm is the two boundaries that give a room a kernel of its own.
//
// The machine has no network device and no shared folder. Two programs on the host deal with it, each in a jail: the
// monitor, which sees only the machine's own files, and the file sync, which sees only the room's mounts and copies them in and out.
package vm

import (
	"cmp"
	"context"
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
	"github.com/agent-room/room/internal/image"
)

// Boundary implements boundary.Boundary.
type Boundary struct {
	Full bool // a whole PC with root inside, and not a microVM
}

// What a machine has unless the Spec says.
const (
	defaultMemory = 2 << 30
	leastMemory   = 256 << 20
	defaultCPUs   = 4 // with KVM; emulated ones mostly wait for each other
	mostCPUs      = 32
)

func (b Boundary) name() string {
	if b.Full {
		return "vm"
	}
	return "microvm"
}

// A plan is a Spec, checked and worked out.
type plan struct {
	boundary.Spec
	full    bool
	vmm     vmm
	program string
	image   *image.Image
	group   *cgroup.Group
	noKVM   error // why the machine is emulated
	primed  bool  // a machine with a blank disk has tried to save its state
}

// Check implements boundary.Boundary.
func (b Boundary) Check(_ context.Context, spec boundary.Spec) error {
	_, err := b.plan(spec)
	return err
}

// Remove implements boundary.Boundary. All that lasts is in Machine.Lasting, which is the caller's.
func (Boundary) Remove(context.Context, boundary.Spec) error { return nil }

// Ahead implements boundary.Boundary.
func (b Boundary) Ahead(boundary.Spec) (boundary.Boundary, func()) { return b, func() {} }

// Start implements boundary.Boundary.
func (b Boundary) Start(ctx context.Context, spec boundary.Spec) (*boundary.Instance, error) {
	p, err := b.plan(spec)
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

func (p *plan) instance(m *machine) *boundary.Instance {
	instance := &boundary.Instance{
		Wire: m.wire, Env: p.image.Env, OwnKernel: true, Root: p.full, Sync: m.syncer.Sync, Finish: m.finish, Remarks: m.files.Remarks, Stop: m.stop,
	}
	if p.Limits.Memory > 0 {
		instance.MemoryKills = func() int { return m.memoryKills }
	}
	if p.Machine.Desktop != "" {
		instance.Env = append(slices.Clone(instance.Env), "DISPLAY="+inside.Display)
	}
	switch {
	case p.noKVM != nil:
		instance.Notes = []string{fmt.Sprintf("%s, since %v; that is slow, and QEMU does not support emulation as a security boundary", boundary.Emulated, p.noKVM)}
	default:
		instance.Notes = []string{"the machine runs under " + p.vmm.name + " with KVM; room has not yet been run on real hardware that way"}
	}
	return instance
}

func (b Boundary) plan(spec boundary.Spec) (p *plan, err error) {
	p = &plan{Spec: spec, full: b.Full}
	if p.vmm, err = findVMM(spec.Machine.VMM); err != nil {
		return nil, err
	}
	if err := b.refuse(p); err != nil {
		return nil, err
	}
	if p.image, err = p.findImage(); err != nil {
		return nil, err
	}
	if p.program, err = Program(spec); err != nil {
		return nil, err
	}
	if _, err := findFormatter(spec); err != nil {
		return nil, err
	}
	if p.noKVM = Accelerated(); p.noKVM == nil && p.vmm.emulates && p.knowsKVMFails() {
		p.noKVM = errKVMFails
	}
	switch {
	case p.noKVM != nil && !p.vmm.emulates:
		return nil, fmt.Errorf("%s needs KVM, and %w; drop --vmm, and QEMU emulates the machine", p.vmm.name, p.noKVM)
	case p.vmm.needsELF && !p.image.Kernel.ELF:
		return nil, fmt.Errorf("%s boots only an unpacked kernel, which the image %s does not have; drop --vmm, or use an image from room image build", p.vmm.name, spec.Image)
	case spec.Machine.Desktop != "" && !p.image.Desktop:
		return nil, fmt.Errorf("the machine's image, %s, has no desktop; use one from room image build --desktop, in a new room or after room reset", p.image.Name)
	}
	var share cgroup.Limits // whole processors need no cgroup
	if cpus := spec.Limits.CPUs; cpus != math.Trunc(cpus) {
		share.CPUs = cpus
	}
	if p.group, err = cgroup.Find(share); err != nil {
		return nil, fmt.Errorf("%w; a whole number needs none", err)
	}
	return p, engine.CheckStatic("/proc/self/exe")
}

// refuse names what a machine cannot honour.
func (b Boundary) refuse(p *plan) error {
	switch {
	case runtime.GOARCH != "amd64":
		return fmt.Errorf("the %s boundary is only for x86-64 machines; use --boundary gvisor", b.name())
	case p.Engine != "" || p.Runtime != "":
		return boundary.Spec{Engine: p.Engine, Runtime: p.Runtime}.CheckNoEngine(b.name())
	case b.Full && p.vmm.name != qemu.name:
		return fmt.Errorf("the vm boundary runs only on QEMU; drop --vmm, or use --boundary microvm")
	case !b.Full && (p.Machine.Desktop != "" || p.Machine.Lasting != ""):
		return errors.New("the microvm boundary has no --desktop and no disk that lasts; use --boundary vm")
	case p.Limits.Memory != 0 && p.Limits.Memory < leastMemory:
		return fmt.Errorf("--memory is all that the machine has, its kernel included; give %dM or more", leastMemory>>20)
	case p.Limits.Pids != 0 && (b.Full || os.Geteuid() == 0):
		return errors.New("--pids cannot be enforced on root in a machine of its own; drop it, since --memory and --cpus bound all that the machine takes")
	case slices.ContainsFunc(p.Mounts, func(m boundary.Mount) bool { return len(m.Pinned) > 0 }):
		return fmt.Errorf("the %s boundary works on copies, so edits cannot land in the project; use --workspace copy", b.name())
	}
	return nil
}

func (p *plan) store() image.Store { return image.Store{Dir: p.Machine.Images} }

func (p *plan) hardware() hardware {
	h := hardware{
		memory: cmp.Or(p.Limits.Memory, defaultMemory) >> 20, cpus: min(int(math.Ceil(p.Limits.CPUs)), runtime.NumCPU(), mostCPUs),
		full: p.full, desktop: p.Machine.Desktop != "", kvm: p.noKVM == nil,
		disks: []disk{{imageInJail, true}, {scratchInJail, false}},
	}
	if h.cpus == 0 && h.kvm {
		h.cpus = min(runtime.NumCPU(), defaultCPUs)
	}
	if h.cpus = max(h.cpus, 1); p.Machine.Lasting != "" {
		h.disks = append(h.disks, disk{lastingInJail, false})
	}
	return h
}

// Monitors lists the names that Machine.VMM takes, the default first. Only that one has been run for real.
func Monitors() (names []string) {
	for _, v := range vmms {
		names = append(names, v.name)
	}
	return names
}

// CheckVMM refuses a name that is not one of them.
func CheckVMM(name string) error {
	_, err := findVMM(name)
	return err
}

// HasAgent reports whether a Spec's image was built with an agent.
func HasAgent(spec boundary.Spec, agent string) bool {
	i, err := (&plan{Spec: spec}).findImage()
	return err == nil && slices.Contains(i.Agents, agent)
}

func findVMM(name string) (vmm, error) {
	if i := slices.Index(Monitors(), cmp.Or(name, qemu.name)); i >= 0 {
		return vmms[i], nil
	}
	return vmm{}, fmt.Errorf("there is no monitor %.80q; use one of %s", name, strings.Join(Monitors(), ", "))
}

// Program finds the monitor that a Spec would run.
func Program(spec boundary.Spec) (string, error) {
	v, err := findVMM(spec.Machine.VMM)
	if err != nil {
		return "", err
	}
	return engine.Find(spec, v.program, v.install)
}
