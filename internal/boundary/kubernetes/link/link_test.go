package link

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"
)

// A frail connection ends in the middle of a write, which it says has succeeded.
type frail struct {
	net.Conn
	left int
}

func (f *frail) Write(p []byte) (int, error) {
	if f.left -= len(p); f.left >= 0 {
		return f.Conn.Write(p)
	}
	_, _ = f.Conn.Write(p[:max(0, len(p)+f.left)])
	return len(p), f.Close()
}

func TestNoByteIsLostOrDoubledWhereverConnectionsEnd(t *testing.T) {
	for seed := range byte(4) {
		source := rand.NewChaCha8([32]byte{seed})
		ends := []*Link{New(), New()}
		var all sync.WaitGroup
		for i, l := range ends {
			defer l.Close()
			sent := make([]byte, 2*window+i)
			_, _ = source.Read(sent)
			go func() { _, _ = l.Write(sent) }()
			all.Go(func() {
				if got, _ := io.ReadAll(io.LimitReader(ends[1-i], int64(len(sent)))); !bytes.Equal(got, sent) {
					t.Errorf("with the seed %d, %d bytes of %d came, or others", seed, len(got), len(sent))
				}
			})
		}
		go func() {
			all.Wait()
			_, _ = ends[0].Close(), ends[1].Close()
		}()
		connections := 0
		for random := rand.New(source); ; connections++ {
			a, b := net.Pipe()
			far := &frail{b, random.IntN(1 << random.IntN(22))}
			carried := make(chan error)
			go func() { carried <- ends[1].Carry(far, func() {}) }()
			if err := errors.Join(ends[0].Carry(&frail{a, random.IntN(1 << 21)}, func() {}), <-carried); errors.Is(err, ErrBroken) {
				t.Fatal(err)
			} else if ends[0].isClosed() {
				break
			}
		}
		if all.Wait(); connections < 10 {
			t.Errorf("only %d connections have ended", connections)
		}
	}
}

func (l *Link) isClosed() (closed bool) {
	l.change(func() { closed = l.closed })
	return closed
}

type script struct{ io.Reader }

func (script) Write(p []byte) (int, error) { return len(p), nil }
func (script) Close() error                { return nil }

var (
	hello   = appendFrame(nil, helloFrame, 0)
	hostile = map[string][]byte{
		"no hello":           appendFrame(nil, readFrame, 0),
		"two":                slices.Concat(hello, hello),
		"more than was sent": appendFrame(nil, helloFrame, 1),
		"read ahead":         slices.Concat(hello, appendFrame(nil, readFrame, 1<<63)),
		"a huge frame":       slices.Concat(hello, appendFrame(nil, dataFrame, 1<<40)),
		"text":               []byte("sh: 1: not found"),
	}
)

func TestPromise8AHostileEndIsCutOff(t *testing.T) {
	carry := func(stream []byte) error {
		l := New()
		defer l.Close()
		return l.Carry(script{bytes.NewReader(stream)}, func() {})
	}
	frame := append(appendFrame(nil, dataFrame, largestFrame), make([]byte, largestFrame)...)
	full := slices.Concat(hello, bytes.Repeat(frame, window/largestFrame))
	if err := carry(full); !errors.Is(err, io.EOF) {
		t.Fatalf("a sound end: %v", err)
	}
	if err := carry(append(full, frame...)); !errors.Is(err, ErrBroken) {
		t.Errorf("past the window: %v", err)
	}
	for name, stream := range hostile {
		want := errNoHello // which ends only that connection
		if bytes.HasPrefix(stream, hello) {
			want = ErrBroken
		}
		if err := carry(stream); !errors.Is(err, want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzCarry(f *testing.F) {
	for _, stream := range hostile {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		l := New()
		_, _ = l.Write([]byte("some bytes"))
		_, _ = l.Carry(script{bytes.NewReader(stream)}, func() {}), l.Close()
		if got, _ := io.ReadAll(l); len(got) > len(stream) {
			t.Errorf("%d bytes came of %d", len(got), len(stream))
		}
	})
}

func TestAConnectionThatBeginsBadlyLeavesTheLinkOpen(t *testing.T) {
	for _, first := range [][]byte{[]byte("Please log in at...\n"), appendFrame(nil, helloFrame, 1)} {
		l := New()
		ours, theirs := net.Pipe()
		go func() { _, _ = theirs.Write(first) }()
		if err := l.Carry(ours, func() { t.Error("it counted as a greeting") }); !errors.Is(err, errNoHello) || l.isClosed() {
			t.Errorf("after %q: %v", first, err)
		}
		l.Close()
	}
}
