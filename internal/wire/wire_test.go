package wire

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func sessions(t *testing.T) (host, guest *Session) {
	t.Helper()
	a, b := net.Pipe()
	host, errHost := Host(a)
	guest, errGuest := Guest(b)
	if err := errors.Join(errHost, errGuest); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { host.Close() })
	return host, guest
}

func streams(t *testing.T) (a, b *Stream) {
	t.Helper()
	host, guest := sessions(t)
	a, errOpen := host.Open()
	b, errAccept := guest.Accept()
	if err := errors.Join(errOpen, errAccept); err != nil {
		t.Fatal(err)
	}
	return a, b
}

func TestCloseDeliversWhatWasWrittenAndStopsThePeer(t *testing.T) {
	a, b := streams(t)
	_, _ = a.Write([]byte("last words"))
	a.Close()
	if _, err := b.Write(make([]byte, 1<<20)); err == nil {
		t.Error("a write to a closed stream succeeded")
	}
	if got, err := io.ReadAll(b); err != nil || string(got) != "last words" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAPassedDeadlineCostsNoWindow(t *testing.T) {
	a, b := streams(t)
	go func() {
		_, _ = a.Write(make([]byte, 4<<20))
		a.Close()
	}()
	_ = b.SetReadDeadline(time.Unix(1, 0))
	total := 0
	for buffer, giveUp := make([]byte, 32<<10), time.Now().Add(time.Minute); total < 4<<20; {
		n, err := b.Read(buffer)
		if total += n; err != nil && !errors.Is(err, os.ErrDeadlineExceeded) || time.Now().After(giveUp) {
			t.Fatalf("stalled after %d bytes: %v", total, err)
		}
	}
}

func TestAPassedDeadlineFailsNoReadOfAStreamThatHasEnded(t *testing.T) {
	const size = 200 << 10 // within the window, and enough to earn credit
	for range 20 {
		host, guest := sessions(t)
		a, _ := host.Open()
		b, _ := guest.Accept()
		_ = b.SetReadDeadline(time.Unix(1, 0))
		_, _ = a.Write(make([]byte, size))
		_ = a.CloseWrite()
		_, _ = host.Open()
		_, _ = guest.Accept() // which comes after the end
		if n, err := io.Copy(io.Discard, b); n != size || err != nil {
			t.Fatalf("after %d bytes: %v", n, err)
		}
	}
}

func TestTheGuestCannotOpenStreamsWithoutEnd(t *testing.T) {
	host, guest := sessions(t)
	var last *Stream
	for i := range MaxStreams + 1 {
		var err error
		if last, err = guest.Open(); err == nil && i < MaxStreams {
			_, err = host.Accept()
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if _, err := last.Read(make([]byte, 1)); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("the stream past the limit was not reset: %v", err)
	}
}

func TestMessages(t *testing.T) {
	var buffer bytes.Buffer
	want := Strings{"", "\xff\x00", "é"}
	_ = Send(&buffer, Command{Args: want})
	_ = Send(&buffer, Event{Failed: AsFailure(errors.New(strings.Repeat("\x01", 1<<20)))})
	_ = Send(&buffer, strings.Repeat("x", MaxGuestMessage))
	if got, err := Receive[Command](&buffer, MaxHostMessage); err != nil || !slices.Equal(got.Args, want) {
		t.Errorf("got %q, %v", got.Args, err)
	}
	if got, err := Receive[Event](&buffer, MaxGuestMessage); err != nil || got.Failed.Status != StatusFailed {
		t.Errorf("a long failure did not fit: %v", err)
	}
	if _, err := Receive[string](&buffer, MaxGuestMessage); err == nil || buffer.Len() < MaxGuestMessage {
		t.Errorf("a message past the limit was read: %v", err)
	}
}

func FuzzReceive(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x0c{\"Exited\":1}"))
	f.Add([]byte("\xff\xff\xff\xff{}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		input := bytes.NewReader(data)
		_, _ = Receive[Event](input, MaxGuestMessage)
		if read := len(data) - input.Len(); read > 4+MaxGuestMessage {
			t.Errorf("read %d bytes", read)
		}
	})
}

// Whatever a guest sends, the host's end neither panics nor outlives the wire.
func FuzzSession(f *testing.F) {
	const open, data = "\x00\x01\x00\x01\x00\x00\x00\x02\x00\x00\x00\x00", "\x00\x00\x00\x00\x00\x00\x00\x02"
	f.Add([]byte(open + data + "\x00\x00\x00\x16\x00\x00\x00\x12{\"To\":\"1.2.3.4:5\"}"))
	f.Add([]byte(open + data + "\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		near, far := net.Pipe()
		host, err := Host(near)
		if err != nil {
			t.Fatal(err)
		}
		var wg sync.WaitGroup
		wg.Go(func() { _, _ = io.Copy(io.Discard, far) })
		wg.Go(func() {
			for stream, err := host.Accept(); err == nil; stream, err = host.Accept() {
				wg.Go(func() { _, _ = Receive[Dial](stream, MaxGuestMessage) })
			}
		})
		_, _ = far.Write(sent)
		far.Close()
		<-host.Done()
		wg.Wait()
	})
}
