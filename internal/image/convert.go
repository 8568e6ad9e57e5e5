package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"
	"strings"
	"time"

	"github.com/Microsoft/hcsshim/ext4/tar2ext4" // later releases bring in logging and protocol buffers, 3 MB at every start
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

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
func (w *staging) add(ctx context.Context, src source, name string) (*Image, error) {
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
		Format:     format,
		Digest:     digestOf(src.config),
		Created:    cmp.Or(config.Created.Time, time.Now()).UTC().Truncate(time.Second),
		Filesystem: "ext4",
		Env:        config.Config.Env,
		Desktop:    config.Config.Labels[desktopLabel] != "",
		Agents:     strings.Fields(config.Config.Labels[agentsLabel]),
		Files:      map[string]file{},
		dir:        w.path("image"),
	}
	if _, err := Kept(w.dirOf(i.Digest)); err != nil {
		if err := w.convert(ctx, i, src.layers, config.RootFS.DiffIDs); err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
	}
	return w.commit(i.dir, i.Digest, name)
}

func (w *staging) convert(ctx context.Context, i *Image, blobs []blob, digests []v1.Hash) error {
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
		entries++
		bytes += min(h.Size, mostBytes+1) + inode*int64(strings.Count(h.Name, "/"))
		h.Name = path.Clean("/" + h.Name)[1:]
		h.Format = tar.FormatPAX
		switch {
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
