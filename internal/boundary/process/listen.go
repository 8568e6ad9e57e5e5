package process

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/wire"
)

// The setup stage hands its listeners to the host over this descriptor, which it closes before the guest starts.
const handoverFD = wire.FD + 1

// handOver listens in the room's network, and gives the sockets away.
func handOver(addrs []netip.AddrPort) error {
	defer unix.Close(handoverFD)
	for _, addr := range addrs {
		if err := handOverOne(addr); err != nil {
			return fmt.Errorf("listening in the room on %s: %w", addr, err)
		}
	}
	return nil
}

func handOverOne(addr netip.AddrPort) error {
	family, local := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: addr.Addr().As16(), Port: int(addr.Port())})
	if addr.Addr().Is4() {
		family, local = unix.AF_INET, &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.Bind(fd, local); err != nil {
		return err
	}
	if err := unix.Listen(fd, unix.SOMAXCONN); err != nil {
		return err
	}
	return unix.Sendmsg(handoverFD, []byte{0}, unix.UnixRights(fd), nil, 0)
}

// takeOver receives what handOver sends.
func takeOver(conn *net.UnixConn, count int) <-chan *net.TCPListener {
	listeners := make(chan *net.TCPListener, count)
	go func() {
		defer close(listeners)
		defer conn.Close()
		for range count {
			listener, err := takeOverOne(conn)
			if err != nil { // the stage has failed, and says why
				return
			}
			listeners <- listener
		}
	}()
	return listeners
}

func takeOverOne(conn *net.UnixConn) (*net.TCPListener, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	messages, _ := unix.ParseSocketControlMessage(control[:max(n, 0)])
	if len(messages) != 1 {
		return nil, cmp.Or(err, io.EOF)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if len(fds) == 0 {
		return nil, cmp.Or(err, io.EOF)
	}
	file := os.NewFile(uintptr(fds[0]), "listener")
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}
