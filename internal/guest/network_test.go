//go:build linux && !asmac

package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"testing"

	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/wire"
)

func TestMain(m *testing.M) { lab.Main(m) }

// This is the way of a boundary that cannot hand listeners over.
func TestAConnectionRidesTheWireWithItsAddress(t *testing.T) {
	near, far := net.Pipe()
	host, errHost := wire.Host(near)
	guest, errGuest := wire.Guest(far)
	listener, errListen := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err := errors.Join(errHost, errGuest, errListen); err != nil {
		t.Fatal(err)
	}
	defer host.Close()
	addr := listener.Addr().(*net.TCPAddr)
	go forward(guest, listener, addr.AddrPort())
	conn, err := net.DialTCP("tcp", nil, addr)
	if err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(conn, "question")
	_ = conn.CloseWrite()
	stream, _ := host.Accept()
	dial, err := wire.Receive[wire.Dial](stream, wire.MaxGuestMessage)
	question, _ := io.ReadAll(stream)
	fmt.Fprint(stream, "answer")
	stream.Close()
	if answer, _ := io.ReadAll(conn); err != nil || dial.To != addr.AddrPort() || string(question) != "question" || string(answer) != "answer" {
		t.Errorf("got %v, %q and %q (%v)", dial, question, answer, err)
	}
}

func TestAWrongGuessAtTheNetworkLeavesNothingListening(t *testing.T) {
	loopback := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	kept, dropped, added := netip.AddrPortFrom(loopback, 20001), netip.AddrPortFrom(loopback, 20002), netip.AddrPortFrom(loopback, 20003)
	s := sockets{listeners: map[netip.AddrPort]net.Listener{}}
	if err := cmp.Or(s.listenOn([]netip.AddrPort{kept, dropped}), s.listenOn([]netip.AddrPort{kept, added})); err != nil {
		t.Fatal(err)
	}
	for addr, want := range map[netip.AddrPort]bool{kept: true, dropped: false, added: true} {
		conn, err := net.Dial("tcp", addr.String())
		if err == nil {
			conn.Close()
		}
		if (err == nil) != want {
			t.Errorf("%v: %v", addr, err)
		}
	}
}
