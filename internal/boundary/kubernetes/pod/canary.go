package pod

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// echo accepts connections, and sends packets back, for as long as the pod lasts.
func echo() error {
	address := fmt.Sprint(":", CanaryPort)
	streams, errStreams := net.Listen("tcp", address)
	packets, errPackets := net.ListenPacket("udp", address)
	if err := cmp.Or(errStreams, errPackets); err != nil {
		return err
	}
	go func() {
		for conn, err := streams.Accept(); err == nil; conn, err = streams.Accept() {
			conn.Close()
		}
	}()
	go func() {
		for packet := make([]byte, 1); ; {
			if _, from, err := packets.ReadFrom(packet); err == nil {
				_, _ = packets.WriteTo(packet, from)
			}
		}
	}()
	return nil
}

// reach tries each of a canary's addresses by TCP and by UDP, and returns how many tries succeeded.
func reach(canary []netip.Addr) int {
	const patience = 700 * time.Millisecond
	var reached atomic.Int32
	var all sync.WaitGroup
	for _, addr := range canary {
		for _, network := range []string{"tcp", "udp"} {
			all.Go(func() {
				conn, err := net.DialTimeout(network, netip.AddrPortFrom(addr, CanaryPort).String(), patience)
				if err != nil {
					return
				}
				defer conn.Close()
				_ = conn.SetDeadline(time.Now().Add(patience))
				if network == "udp" {
					_, _ = conn.Write([]byte{0})
					_, err = conn.Read(make([]byte, 1))
				}
				if err == nil {
					reached.Add(1)
				}
			})
		}
	}
	all.Wait()
	return int(reached.Load())
}
