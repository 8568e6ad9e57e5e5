package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// layers is as much of an image as flattening needs.
type layers struct {
	v1.Image
	ctx         context.Context
	all         []v1.Layer
	left        int64 // bytes, unpacked
	names       int64 // bytes, roughly
	done, total int64 // bytes, as they are stored
	progress    func(what string, done, total int)
}

func (l *layers) Layers() ([]v1.Layer, error) { return l.all, nil }

func (l *layers) report(done int64) {
	if l.progress != nil {
		l.progress("reading the image's megabytes", int((done+1e6-1)/1e6), int((l.total+1e6-1)/1e6))
	}
}

type layer struct {
	v1.Layer
	blob
	digest v1.Hash // of its unpacked content
	of     *layers
}

// A watched reader tells of what passes, and of its end.
type watched struct {
	io.Reader
	see func(p []byte, ended bool) error
}

func (w watched) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	return n, cmp.Or(w.see(p[:n], errors.Is(err, io.EOF)), err)
}

func (l layer) Uncompressed() (io.ReadCloser, error) {
	stored, err := l.open()
	if err != nil {
		return nil, err
	}
	plain, err := decompress(watched{stored, func(p []byte, _ bool) error {
		l.of.done += int64(len(p))
		l.of.report(min(l.of.done, l.of.total))
		return context.Cause(l.of.ctx)
	}})
	if err != nil {
		return nil, errors.Join(err, stored.Close())
	}
	hash := sha256.New()
	checked := watched{plain, func(p []byte, ended bool) error {
		hash.Write(p)
		l.of.left -= int64(len(p))
		if l.of.left < 0 {
			return tooLarge()
		} else if ended && fmt.Sprintf("%s%x", digestPrefix, hash.Sum(nil)) != l.digest.String() {
			return errors.New("a layer does not match its digest; get the image again")
		}
		return nil
	}}
	counted, pipe := io.Pipe()
	go func() {
		defer stored.Close()
		pipe.CloseWithError(l.of.count(io.TeeReader(checked, pipe)))
	}()
	return counted, nil
}

// count reads a layer to its end. Flattening remembers every name, those of whiteouts and of what they hide too.
func (l *layers) count(layer io.Reader) error {
	for in := tar.NewReader(layer); ; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, layer)
			return err
		} else if err != nil {
			return err
		}
		const usual = 256
		l.names += int64(max(len(h.Name), usual))
		if l.names > 2*usual*int64(mostEntries) {
			return tooLarge()
		}
	}
}

// decompress goes by the first bytes, and passes on what is not compressed.
func decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(r, 256<<10)
	switch head, _ := buffered.Peek(6); {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return gzip.NewReader(buffered)
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")):
		return zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
	case bytes.HasPrefix(head, []byte("\xfd7zXZ\x00")):
		return xz.NewReader(buffered)
	}
	return buffered, nil
}
