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
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/Microsoft/hcsshim/ext4/tar2ext4" // later releases bring in logging and protocol buffers, 3 MB at every start
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/agent-room/room/internal/text"
)

// Limits on one image.
var (
	mostBytes   int64 = 16 << 30 // unpacked, in all its layers
	mostEntries       = 1 << 20
)

const (
	mostLayers  = 256
	largestJSON = 4 << 20
	longestName = 4096
)

// Labels of an image's configuration.
const (
	desktopLabel = "room.desktop"
	agentsLabel  = "room.agents"
)

// A source is an image as a registry or an archive has it.
type source struct {
	config []byte
	layers []blob
}

// A blob may be compressed.
type blob struct {
	size int64
	open func() (io.ReadCloser, error)
}

func digestOf(data []byte) string { return fmt.Sprintf("%s%x", digestPrefix, sha256.Sum256(data)) }

func tooLarge() error {
	return fmt.Errorf("it unpacks to more than the limit of %s or %d entries; use a smaller image", text.Size(mostBytes), mostEntries)
}

// add converts a source and names it.
func (w *workshop) add(ctx context.Context, src source, name string) (*Image, error) {
	config, err := v1.ParseConfigFile(bytes.NewReader(src.config))
	switch {
	case err != nil:
		return nil, fmt.Errorf("its configuration is damaged (%w); make it again", err)
	case config.OS != "linux" || config.Architecture != runtime.GOARCH:
		return nil, fmt.Errorf("it is for %.20s/%.20s; get the one for linux/%s", config.OS, config.Architecture, runtime.GOARCH)
	case len(src.layers) != len(config.RootFS.DiffIDs) || len(src.layers) > mostLayers:
		return nil, fmt.Errorf("it has %d layers, its configuration names %d, and the limit is %d; make it again", len(src.layers), len(config.RootFS.DiffIDs), mostLayers)
	}
	i := &Image{
		Format: format, Digest: digestOf(src.config), Created: cmp.Or(config.Created.Time, time.Now()).UTC().Truncate(time.Second), Filesystem: "ext4", Env: config.Config.Env,
		Desktop: config.Config.Labels[desktopLabel] != "", Agents: strings.Fields(config.Config.Labels[agentsLabel]), Files: map[string]file{}, dir: w.path("image"),
	}
	if _, err := Kept(w.dirOf(i.Digest)); err != nil {
		if err := w.convert(ctx, i, src.layers, config.RootFS.DiffIDs); err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
	}
	return w.shelve(i.dir, i.Digest, name)
}

func (w *workshop) convert(ctx context.Context, i *Image, blobs []blob, digests []v1.Hash) error {
	if err := os.Mkdir(i.dir, 0o755); err != nil {
		return err
	}
	root, err := os.Create(i.Root())
	if err != nil {
		return err
	}
	defer root.Close()
	kernels, err := newKernelFinder(w.path("kernels"))
	if err != nil {
		return err
	}
	defer kernels.spool.Close()
	stack := &layers{ctx: ctx, progress: w.Progress, left: mostBytes}
	for n, b := range blobs {
		stack.all, stack.total = append(stack.all, layer{blob: b, digest: digests[n], of: stack}), stack.total+b.size
	}
	stack.report(0)
	defer stack.report(stack.total)
	flat := mutate.Extract(stack)
	defer flat.Close()
	checked, pipe := io.Pipe()
	failure := make(chan error, 1)
	go func() {
		err := screen(flat, pipe, kernels)
		pipe.CloseWithError(err)
		failure <- err
	}()
	err = writeDisk(checked, root)
	checked.Close()
	if cause := <-failure; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	} else if err != nil {
		return fmt.Errorf("writing its disk: %w", err)
	}
	if i.Kernel, err = kernels.extract(i.dir); err != nil {
		return err
	}
	if i.Files[rootFile], err = seal(i.Root()); err != nil {
		return err
	}
	return i.writeRecord(i.dir)
}

func writeDisk(entries io.Reader, disk *os.File) (err error) {
	defer func() { // the converter does that on some trees that no tool makes
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	if err := tar2ext4.Convert(entries, disk, tar2ext4.MaximumDiskSize(24<<30)); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, entries)
	return err
}

// screen passes on the entries within the limits. Hard links go last, since layers come from the top down.
func screen(flat io.Reader, to io.Writer, kernels *kernelFinder) error {
	in, out := tar.NewReader(flat), tar.NewWriter(to)
	var links []*tar.Header
	for entries, bytes := 0, int64(0); ; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if h.Typeflag == tar.TypeGNUSparse {
			h.Typeflag = tar.TypeReg
		}
		const inode = 256
		entries, bytes = entries+1, bytes+min(h.Size, mostBytes+1)+inode*int64(strings.Count(h.Name, "/"))
		switch h.Name, h.Format = path.Clean("/" + h.Name)[1:], tar.FormatPAX; {
		case entries > mostEntries || bytes > mostBytes:
			return tooLarge()
		case len(h.Name) > longestName || len(h.Linkname) > longestName:
			return fmt.Errorf("the name %.80q is over the limit of %d bytes; use another image", h.Name, longestName)
		case h.Name == "" || !strings.ContainsRune("0123456", rune(h.Typeflag)):
		case h.Typeflag == tar.TypeLink:
			links = append(links, &tar.Header{Typeflag: h.Typeflag, Name: h.Name, Linkname: h.Linkname})
		default:
			if err := out.WriteHeader(h); err != nil {
				return err
			}
			if _, err := io.Copy(kernels.watch(h, out), in); err != nil {
				return err
			}
		}
	}
	for _, h := range links {
		if err := out.WriteHeader(h); err != nil {
			return err
		}
	}
	if _, err := io.Copy(io.Discard, flat); err != nil { // a failure comes after the archive's end
		return err
	}
	return out.Close()
}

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
		if l.of.left -= int64(len(p)); l.of.left < 0 {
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
		if l.names += int64(max(len(h.Name), usual)); l.names > 2*usual*int64(mostEntries) {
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

func sealAll(dir string, names []string) (files map[string]file, err error) {
	files = map[string]file{}
	for _, name := range names {
		if files[name], err = seal(filepath.Join(dir, name)); err != nil {
			return nil, err
		}
	}
	return files, nil
}
