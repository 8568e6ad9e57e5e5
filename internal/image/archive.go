package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/agent-room/room/internal/safefs"
)

// Import adds an image from an OCI layout, as a folder or a tar file, or from a docker archive. A file may be compressed.
func (s Store) Import(ctx context.Context, file, name string) (_ *Image, err error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	info, err := os.Stat(file)
	if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%.200q is no file or folder; name an OCI layout, or an archive from room image build --output, podman save or docker save", file)
	}
	w, err := s.newStaging()
	if err != nil {
		return nil, err
	}
	defer w.close()
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot import %.200s: %w", file, err)
		}
	}()
	open := w.openArchive
	if info.IsDir() {
		open = openFolder
	}
	find, done, err := open(ctx, file)
	if err != nil {
		return nil, err
	}
	defer done()
	src, err := find.source()
	if err != nil {
		return nil, err
	}
	return w.add(ctx, src, name)
}

// A finder gives a file of an archive by its name.
type finder func(name string) (blob, error)

func openFolder(_ context.Context, folder string) (finder, func(), error) {
	dir, err := safefs.Open(folder)
	if err != nil {
		return nil, nil, err
	}
	return func(name string) (blob, error) {
		info, err := dir.Stat(name)
		return blob{info.Size, func() (io.ReadCloser, error) {
			f, _, err := dir.OpenFile(name)
			return f, err
		}}, err
	}, dir.Close, nil
}

var errNoArchive = errors.New("it is no OCI layout and no docker archive; make one with room image build --output, podman save or docker save")

func (w *staging) openArchive(ctx context.Context, name string) (_ finder, _ func(), err error) {
	file, err := w.openPlain(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	blobs, links := map[string]blob{}, map[string]string{}
	for entries := tar.NewReader(file); ; {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil || len(blobs)+len(links) > 16*mostLayers {
			file.Close()
			return nil, nil, errNoArchive
		}
		offset, _ := file.Seek(0, io.SeekCurrent)                      // which cannot fail
		if name := path.Clean(h.Name); h.Typeflag == tar.TypeSymlink { // as docker save gives a layer that it has twice
			links[name] = path.Join(path.Dir(name), h.Linkname)
		} else {
			blobs[name] = blob{h.Size, func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(file, offset, h.Size)), nil }}
		}
	}
	return func(name string) (blob, error) {
		if b, ok := blobs[cmp.Or(links[path.Clean(name)], path.Clean(name))]; ok {
			return b, nil
		}
		return blob{}, fs.ErrNotExist
	}, func() { file.Close() }, nil
}

// openPlain opens a file, or a copy of it that is not compressed.
func (w *staging) openPlain(ctx context.Context, name string) (*os.File, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	plain, err := decompress(io.NewSectionReader(file, 0, 1<<62))
	if _, asItIs := plain.(*bufio.Reader); asItIs {
		return file, nil
	}
	defer file.Close()
	if err != nil {
		return nil, errNoArchive
	}
	left := mostBytes
	if err := create(w.path("archive"), watched{plain, func(p []byte, _ bool) error {
		left -= int64(len(p))
		if left < 0 {
			return tooLarge()
		}
		return context.Cause(ctx)
	}}); err != nil {
		return nil, err
	}
	return os.Open(w.path("archive"))
}

func (find finder) blob(name string) (blob, error) {
	b, err := find(name)
	if err != nil {
		return b, fmt.Errorf("it lacks %.100q; make it again", name)
	}
	return b, nil
}

// read gives a small file, which has the digest if that is not "".
func (find finder) read(name, digest string) ([]byte, error) {
	b, err := find.blob(name)
	if err != nil {
		return nil, err
	} else if b.size > largestJSON {
		return nil, fmt.Errorf("its %.100q is over the limit of %d bytes; use another image", name, largestJSON)
	}
	r, err := b.open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, largestJSON))
	if err == nil && digest != "" && digestOf(data) != digest {
		return nil, fmt.Errorf("its %.100q does not match its digest; get the image again", name)
	}
	return data, err
}

func blobPath(h v1.Hash) string { return path.Join("blobs", h.Algorithm, h.Hex) }

func (find finder) source() (source, error) {
	if _, err := find("index.json"); err == nil {
		return find.inLayout("index.json", "", 0)
	} else if _, err := find("manifest.json"); err != nil {
		return source{}, errNoArchive
	}
	data, err := find.read("manifest.json", "")
	var images []struct {
		Config string
		Layers []string
	}
	if err != nil || json.Unmarshal(data, &images) != nil {
		return source{}, cmp.Or(err, errNoArchive)
	} else if len(images) != 1 {
		return source{}, notOne(len(images))
	}
	return find.gather(images[0].Config, "", images[0].Layers)
}

func notOne(images int) error {
	return fmt.Errorf("it holds %d images for linux/%s; save one by itself", images, runtime.GOARCH)
}

// inLayout follows indexes down to the one manifest for this machine.
func (find finder) inLayout(name, digest string, depth int) (source, error) {
	data, err := find.read(name, digest)
	var node struct {
		Manifests, Layers []v1.Descriptor
		Config            *v1.Descriptor
	}
	const deepest = 4
	if err != nil || json.Unmarshal(data, &node) != nil || depth > deepest {
		return source{}, cmp.Or(err, errNoArchive)
	}
	if node.Config != nil {
		var layers []string
		for _, l := range node.Layers {
			layers = append(layers, blobPath(l.Digest))
		}
		return find.gather(blobPath(node.Config.Digest), node.Config.Digest.String(), layers)
	}
	fits := slices.CompactFunc(slices.DeleteFunc(node.Manifests, func(d v1.Descriptor) bool {
		return d.Platform != nil && (d.Platform.OS != "linux" || d.Platform.Architecture != runtime.GOARCH)
	}), func(a, b v1.Descriptor) bool { return a.Digest == b.Digest })
	if len(fits) != 1 {
		return source{}, notOne(len(fits))
	}
	return find.inLayout(blobPath(fits[0].Digest), fits[0].Digest.String(), depth+1)
}

func (find finder) gather(config, digest string, layers []string) (src source, err error) {
	src.config, err = find.read(config, digest)
	for _, name := range layers {
		b, missing := find.blob(name)
		src.layers, err = append(src.layers, b), cmp.Or(err, missing)
	}
	return src, err
}

// writeLayout writes an image of one plain layer as an OCI layout in a tar file.
func writeLayout(to io.Writer, config []byte, layer v1.Descriptor, content io.Reader) error {
	out := tar.NewWriter(to)
	var err error
	put := func(name string, size int64, content io.Reader) {
		if err = cmp.Or(err, out.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size, ModTime: sealed})); err == nil {
			_, err = io.Copy(out, content)
		}
	}
	putBlob := func(kind types.MediaType, data []byte) v1.Descriptor {
		digest, size, _ := v1.SHA256(bytes.NewReader(data)) // which cannot fail
		put(blobPath(digest), size, bytes.NewReader(data))
		return v1.Descriptor{MediaType: kind, Digest: digest, Size: size}
	}
	manifest, _ := json.Marshal(v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: putBlob(types.OCIConfigJSON, config), Layers: []v1.Descriptor{layer}})
	index, _ := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{putBlob(types.OCIManifestSchema1, manifest)}})
	version := []byte(`{"imageLayoutVersion": "1.0.0"}`)
	put("index.json", int64(len(index)), bytes.NewReader(index))
	put("oci-layout", int64(len(version)), bytes.NewReader(version))
	put(blobPath(layer.Digest), layer.Size, content)
	return cmp.Or(err, out.Close())
}
