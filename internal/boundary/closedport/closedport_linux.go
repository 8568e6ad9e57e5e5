// Package closedport notices connections that a room makes to the gate's addresses on ports where nothing listens.
//
// The kernel refuses those before the gate sees them, and a listener on each port would keep the room's own servers from it.
// So two raw sockets in the room's network hand the host copies of the kernel's refusals and of the room's name look-ups.
// They serve only the log: nothing is allowed or refused by what they see.
package closedport

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/launch"
)

// Offsets in an IPv4 packet without options.
const (
	sourceAddress = 12
	sourcePort    = 20
	targetPort    = 22
	tcpSequence   = 24
	udpPayload    = 28
	tcpFlags      = 33
)

const (
	maxPacket  = 1500
	maxLookups = 256             // that are remembered
	lookupLife = 5 * time.Second // in which a connection is taken to follow from a look-up
)

// Send opens the sockets in this process's network, and sends them to the host over the Unix socket to. The gate has the
// address gate, and others that share its first two bytes. Send needs CAP_NET_RAW.
func Send(to int, gate netip.Addr) error {
	const resetAndAck, namePort = 0x14, 53
	network := uint32(binary.BigEndian.Uint16(gate.AsSlice()))
	// A reset with the sequence number 0 answers the first packet of a connection.
	err := send(to, unix.IPPROTO_TCP, field{tcpFlags, 1, resetAndAck}, field{tcpSequence, 4, 0}, field{sourceAddress, 2, network})
	if err != nil {
		return err
	}
	return send(to, unix.IPPROTO_UDP, field{targetPort, 2, namePort})
}

// A field is a number that a packet must hold.
type field struct {
	offset uint32
	size   int
	value  uint32
}

// send opens and sends a socket that gets the packets of a protocol that have all the fields, each with its time.
func send(to, protocol int, fields ...field) error {
	var program []bpf.Instruction
	for _, f := range fields {
		program = append(program, bpf.LoadAbsolute{Off: f.offset, Size: f.size}, bpf.JumpIf{Val: f.value, SkipTrue: 1}, bpf.RetConstant{})
	}
	raw, err := bpf.Assemble(append(program, bpf.RetConstant{Val: maxPacket}))
	if err != nil {
		return err
	}
	var filter []unix.SockFilter
	for _, i := range raw {
		filter = append(filter, unix.SockFilter{Code: i.Op, Jt: i.Jt, Jf: i.Jf, K: i.K})
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := errors.Join(
		unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1),
	); err != nil {
		return err
	}
	return launch.SendFile(to, fd)
}

// Watch receives what Send sends, and reports each refused connection that the channel has room for. Once ended has reached
// its end, it reports what is left and closes the channel.
func Watch(conn *net.UnixConn, ended *os.File, attempts chan<- boundary.Attempt) {
	defer close(attempts)
	resets, err := launch.ReceiveFile(conn)
	if err != nil {
		return
	}
	defer resets.Close()
	queries, err := launch.ReceiveFile(conn)
	if err != nil {
		return
	}
	defer queries.Close()
	var mu sync.Mutex
	var lookups []packet
	report := func() {
		mu.Lock()
		defer mu.Unlock()
		refused := receive(resets) // first, so that the look-up before each has arrived too
		lookups = append(lookups[max(0, len(lookups)-maxLookups):], receive(queries)...)
		for _, reset := range refused {
			addr := netip.AddrFrom4([4]byte(reset.data[sourceAddress:]))
			port := binary.BigEndian.Uint16(reset.data[sourcePort:])
			select {
			case attempts <- boundary.Attempt{To: netip.AddrPortFrom(addr, port), Name: nameBefore(reset.time, lookups)}:
			default:
			}
		}
	}
	sockets := []*os.File{resets, queries}
	var watching sync.WaitGroup
	for _, socket := range sockets {
		watching.Go(func() { whenReadable(socket, report) })
	}
	_, _ = io.Copy(io.Discard, ended)
	for _, socket := range sockets {
		_ = socket.SetReadDeadline(time.Now()) // which ends whenReadable
	}
	watching.Wait()
	report()
}

// whenReadable calls f each time that packets have arrived, until the socket's deadline. It waits in the runtime's poller,
// since a goroutine in a blocking system call would hold up the others for milliseconds of each start.
func whenReadable(socket *os.File, f func()) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) bool {
			f()
			return false
		})
	}
}

// A packet has at least its headers.
type packet struct {
	data []byte
	time time.Time
}

// receive reads the packets that are waiting on a socket, but not without end while the room keeps sending.
func receive(socket *os.File) (packets []packet) {
	const most = 1024
	data, control := make([]byte, maxPacket), make([]byte, unix.CmsgSpace(int(unsafe.Sizeof(unix.Timespec{}))))
	for range most {
		n, controlSize, _, _, err := unix.Recvmsg(int(socket.Fd()), data, control, unix.MSG_DONTWAIT)
		if err != nil {
			break
		}
		messages, _ := unix.ParseSocketControlMessage(control[:controlSize])
		if len(messages) != 1 || n < udpPayload {
			continue
		}
		var stamp unix.Timespec
		if _, err := binary.Decode(messages[0].Data, binary.NativeEndian, &stamp); err == nil {
			packets = append(packets, packet{slices.Clone(data[:n]), time.Unix(stamp.Unix())})
		}
	}
	return packets
}

// nameBefore returns the name of the last look-up shortly before a moment, or "".
func nameBefore(moment time.Time, lookups []packet) string {
	for _, lookup := range slices.Backward(lookups) {
		if age := moment.Sub(lookup.time); age < 0 || age > lookupLife {
			continue
		}
		var parser dnsmessage.Parser
		_, errHeader := parser.Start(lookup.data[udpPayload:])
		if question, err := parser.Question(); errHeader == nil && err == nil {
			return question.Name.String()
		}
	}
	return ""
}
