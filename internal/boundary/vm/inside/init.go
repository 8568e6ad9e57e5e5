package inside

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/mirror"
	"github.com/agent-room/room/internal/wire"
)

// RunInit is the machine's first process. When it returns, the kernel panics and the monitor ends.
func RunInit() int {
	err := errors.New("it is a part of room that only room can start")
	if os.Getpid() == 1 {
		err = serve()
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", InitName[1:], err)
	return wire.StatusFailed
}

type machine struct {
	Boot
	control *os.File
	sending sync.Mutex
	stage   *stage
	copy    *mirror.Copy
	fetched bool
}

func serve() (err error) {
	m := &machine{}
	if m.Boot, err = readBoot(); err != nil {
		return err
	}
	if m.Emulated && !m.Desktop { // The desktop's server would inherit the slack.
		raiseTimerSlack()
	}
	if err := m.boot(); err != nil {
		return err
	}
	warmCodec(Setup{})
	warmCodec(Request{})
	m.report(Report{Done: true})
	setup, err := wire.Receive[Setup](m.control, wire.MaxHostMessage)
	if err != nil {
		return err
	}
	m.report(Report{}) // This shows the host that a restored machine runs.
	m.answer(func(*Report) error { return m.populate(setup) })
	for {
		request, err := wire.Receive[Request](m.control, wire.MaxHostMessage)
		if err != nil {
			return err
		}
		m.answer(func(r *Report) error { return m.sync(request, r) })
	}
}

// raiseTimerSlack lets the timers of this process and of the stage be late. One of the Go runtime's threads wakes every 20
// µs while there is work, and an emulator takes longer than that over each waking. Package confine gives commands the usual
// precision back.
func raiseTimerSlack() {
	const slack = 4 * time.Millisecond                                                             // This is one tick of the kernel.
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(slack), 0) // This is only for speed, so a failure is ignored.
}

func readBoot() (Boot, error) {
	file, err := os.Open(BootFile)
	if err != nil {
		return Boot{}, err
	}
	defer file.Close()
	return wire.Receive[Boot](file, wire.MaxHostMessage)
}

func (m *machine) report(r Report) {
	m.sending.Lock()
	defer m.sending.Unlock()
	_ = wire.Send(m.control, r) // If this fails, so does the next read.
}

// answer runs work and reports its outcome. Meanwhile it sends heartbeats, to show the host that the machine lives.
func (m *machine) answer(work func(*Report) error) {
	done := make(chan Report)
	go func() {
		r := Report{Done: true}
		if err := work(&r); err != nil {
			r.Failure = wire.AsFailure(err).Message
			r.DiskFull = r.DiskFull || errors.Is(err, unix.ENOSPC)
		}
		done <- r
	}()
	for beats := time.Tick(Heartbeat); ; {
		select {
		case <-beats:
			m.report(Report{})
		case r := <-done:
			m.report(r)
			return
		}
	}
}

func (m *machine) boot() error {
	if err := mountAll([]mount{{"devtmpfs", "/dev", "devtmpfs", 0, ""}, {"proc", "/proc", "proc", 0, ""}, {"sysfs", "/sys", "sysfs", 0, ""}}); err != nil {
		return err
	}
	if err := loadModules(m.Modules); err != nil {
		return err
	}
	channels, err := m.Transport.open()
	if err != nil {
		return err
	}
	m.control = channels[Control]
	if err := mountDisks(m.Filesystem); err != nil {
		return err
	}
	if err := m.configureKernel(); err != nil {
		return err
	}
	if m.copy, err = mirror.NewCopy(channels[Files], treesDir); err != nil {
		return err
	}
	if m.stage, err = startStage(channels[Wire]); err == nil && !m.Lasting {
		// While this is open, the end of the room's processes does not wait for their mounts to be taken down.
		_, err = unix.Open(fmt.Sprint("/proc/", m.stage.pid, "/ns/mnt"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	return err
}

// configureKernel sets the machine's name, its network and its limit on open files.
func (m *machine) configureKernel() error {
	const mostFiles = 1 << 19 // This is systemd's limit.
	if err := unix.Sethostname([]byte(m.Hostname)); err != nil {
		return err
	}
	if err := launch.RaiseLoopback(m.Address); err != nil {
		return err
	}
	if err := writeSysctl("net/ipv4/ip_unprivileged_port_start", "0"); err != nil {
		return err
	}
	return syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1024, Max: mostFiles})
}

func writeSysctl(name, value string) error { return os.WriteFile("/proc/sys/"+name, []byte(value), 0) }

// populate fetches a room's files and starts its guest. It first sets the clock and reseeds the kernel, since every restore
// of a saved state has the same time and the same randomness.
func (m *machine) populate(s Setup) error {
	if err := reseed(s.Seed); err != nil {
		return err
	}
	if err := setClock(s.Now); err != nil {
		return err
	}
	if !s.Nested && !m.Full {
		if err := writeSysctl("user/max_user_namespaces", "0"); err != nil {
			return err
		}
	}
	if err := m.copy.Fetch(s.UID, s.GID); err != nil {
		return err
	}
	m.fetched = true
	if err := m.stage.begin(s); err != nil || !m.Full {
		return err
	}
	return m.stage.exposeModprobe()
}

func reseed(seed []byte) error {
	fd, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	size := uint32(len(seed))
	pool := append(binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint32(nil, 8*size), size), seed...) // a rand_pool_info
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&pool[0]))); errno != 0 {
		return fmt.Errorf("seeding the kernel's generator: %w", errno)
	}
	return unix.IoctlSetInt(fd, unix.RNDRESEEDCRNG, 0)
}

func setClock(now time.Time) error {
	return unix.ClockSettime(unix.CLOCK_REALTIME, new(unix.NsecToTimespec(now.UnixNano())))
}

func (m *machine) sync(request Request, r *Report) error {
	if time.Until(request.Now) > 2*time.Second { // The host has slept. The clock only moves forward, since a request may be slow to arrive.
		_ = setClock(request.Now)
	}
	if request.CountKills {
		r.MemoryKills = memoryKills()
	}
	if request.Last {
		r.DiskFull = isFull(scratchDir) || m.Lasting && isFull(m.stage.root())
		m.stage.end()
	}
	if m.Lasting {
		defer syncDisk(m.stage.root(), request.Last)
	}
	if !m.fetched {
		return nil
	}
	return m.copy.Sync(request.Last)
}

func memoryKills() (kills int) {
	counts, _ := os.ReadFile("/proc/vmstat")
	_, count, _ := strings.Cut(string(counts), "\noom_kill ")
	_, _ = fmt.Sscan(count, &kills)
	return kills
}
