package container

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/statefile"
)

// links maps the path of each symbolic link in an image to its target.
type links map[string]string

const maxLinkBytes = 256 << 20

// linksOf returns an image's links. They are cached for good, since the image's ID is a digest of its files.
func (d *driver) linksOf(ctx context.Context, request boundary.Request, id string) (l links, err error) {
	name := strings.TrimPrefix(id, "sha256:") + "." + d.name + ".links"
	if cached, err := os.ReadFile(filepath.Join(request.StateDir, name)); request.StateDir != "" && err == nil {
		if err := gob.NewDecoder(bytes.NewReader(cached)).Decode(&l); err == nil {
			_ = os.Chtimes(filepath.Join(request.StateDir, name), time.Time{}, time.Now()) // room prune goes by the time of the last use.
			return l, nil
		}
	}
	if screen, ok := request.Pulling.(*os.File); ok && term.IsTerminal(int(screen.Fd())) {
		fmt.Fprintf(request.Pulling, "room: reading %s, which is done once\n", request.Image)
	}
	if l, err = d.export(ctx, request, id); err != nil || request.StateDir == "" {
		return l, err
	}
	var encoded bytes.Buffer
	if gob.NewEncoder(&encoded).Encode(l) == nil {
		_ = statefile.WriteCache(filepath.Join(request.StateDir, name), encoded.Bytes(), 0o600) // If this fails, the next start reads the image again.
	}
	return l, nil
}

// export reads an image's links from the archive of a container that is never started.
func (d *driver) export(ctx context.Context, request boundary.Request, id string) (links, error) {
	b, err := d.newBuilder(request)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(b.dir)
	create := slices.Concat(b.engine, []string{"create", "--name", b.name, "--pull=never", "--network=none", "--log-driver=none", "--no-healthcheck", "--workdir=/", "--user=0:0", "--entrypoint", boundary.Program})
	if d.name == "podman" {
		create = append(create, "--image-volume=ignore", "--unsetenv-all")
	}
	archive, far, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	child, end, err := d.startReaper(b, far, reaperConfig{
		Create: append(create, "--", id),
		Run:    slices.Concat(b.engine, []string{"export", b.name}),
		Remove: b.remove,
		Stdio:  true,
	})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { archive.Close() })()
	l, err := readLinks(archive)
	if err == nil {
		_, err = io.Copy(io.Discard, archive)
	}
	archive.Close()
	if err != nil {
		end()
	}
	stderrText := child.Stderr()
	end()
	if err = cmp.Or(d.explain(stderrText), err); err != nil { // An engine may leave out a file that it cannot read, and only complain.
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("cannot list the files of the image %s: %v; check that %s export works on a container of it", request.Image, err, d.name)) //nolint:errorlint // not a fault of the state folder
	}
	return l, nil
}

func readLinks(archive io.Reader) (links, error) {
	l := links{}
	files := tar.NewReader(archive)
	for count, size := 0, 0; size < maxLinkBytes; count++ {
		header, err := files.Next()
		if errors.Is(err, io.EOF) && count > 0 {
			return l, nil
		} else if err != nil {
			return nil, err
		}
		text := header.Linkname
		isLink := header.Typeflag == tar.TypeSymlink
		if header.Typeflag == tar.TypeLink { // A hard link may be another name of a symbolic link.
			text, isLink = l[path.Join("/", header.Linkname)]
		}
		if isLink {
			l[path.Join("/", header.Name)] = text
			size += len(header.Name) + len(text) + 64
		}
	}
	return nil, errors.New("it has too many links")
}
