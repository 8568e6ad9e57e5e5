//go:build linux && !asmac

package guest

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/agent-room/room/internal/wire"
)

// serveNetwork answers every name with a loopback address and hands connections to those addresses to the host.
func serveNetwork(session *wire.Session, network wire.Network) error {
	names, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(network.Default, 53)))
	if err != nil {
		return fmt.Errorf("starting the room's name server: %w", err)
	}
	go serveNames(names, network)
	for _, addr := range network.Listen {
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
		if err != nil {
			return fmt.Errorf("listening in the room: %w", err)
		}
		go forward(session, listener, addr)
	}
	return nil
}

func forward(session *wire.Session, listener *net.TCPListener, addr netip.AddrPort) {
	for {
		conn, err := listener.AcceptTCP()
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors, until a connection ends
			continue
		}
		go func() {
			stream, err := session.Open()
			if err != nil || wire.Send(stream, wire.Dial{To: addr}) != nil {
				conn.Close()
				return
			}
			wire.Splice(conn, stream)
		}()
	}
}

func serveNames(conn *net.UDPConn, network wire.Network) {
	query := make([]byte, 1500)
	for {
		n, client, err := conn.ReadFromUDPAddrPort(query)
		if err != nil {
			return
		}
		if reply, err := answer(query[:n], network); err == nil {
			_, _ = conn.WriteToUDPAddrPort(reply, client)
		}
	}
}

// answer replies to one query. Types other than A get an empty answer, so clients settle on IPv4 at once.
func answer(query []byte, network wire.Network) ([]byte, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil {
		return nil, err
	}
	question, err := parser.Question()
	if err != nil {
		return nil, err
	}
	reply := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: header.ID, Response: true, Authoritative: true,
			RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
		},
		Questions: []dnsmessage.Question{question},
	}
	if question.Type == dnsmessage.TypeA {
		addr, ok := network.Names[strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))]
		if !ok {
			addr = network.Default
		}
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 60},
			Body:   &dnsmessage.AResource{A: addr.As4()},
		}}
	}
	return reply.Pack()
}
