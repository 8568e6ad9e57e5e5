package lab

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
)

// An Image is an OCI image of one layer, and a registry that serves it under any name.
type Image struct{ blobs map[string][]byte }

// NewImage takes the image's configuration as JSON, and its files: each path's source here, or "->" and a link's target.
func NewImage(config string, files map[string]string) Image {
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header, data := &tar.Header{Name: name, Mode: 0o755}, []byte(nil)
		if target, isLink := strings.CutPrefix(files[name], "->"); isLink {
			header.Typeflag, header.Linkname = tar.TypeSymlink, target
		} else {
			data = must(os.ReadFile(files[name]))
		}
		header.Size = int64(len(data))
		must(0, w.WriteHeader(header))
		must(w.Write(data))
	}
	must(0, w.Close())
	image := Image{map[string][]byte{}}
	digest := func(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
	add := func(kind string, data []byte) string {
		image.blobs[digest(data)] = data
		return fmt.Sprintf(`{"mediaType": "application/vnd.oci.image.%s", "digest": %q, "size": %d}`, kind, digest(data), len(data))
	}
	settings := fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "config": %s, "rootfs": {"type": "layers", "diff_ids": [%q]}}`, runtime.GOARCH, config, digest(layer.Bytes()))
	image.blobs["1"] = fmt.Appendf(nil, `{"schemaVersion": 2, "config": %s, "layers": [%s]}`, add("config.v1+json", settings), add("layer.v1.tar", layer.Bytes()))
	return image
}

// Annotated gives the same image, with the same ID, under a manifest that has annotations, which are JSON.
func (i Image) Annotated(annotations string) Image {
	blobs := maps.Clone(i.blobs)
	blobs["1"] = fmt.Appendf(nil, `{"annotations": %s, %s`, annotations, i.blobs["1"][1:])
	return Image{blobs}
}

// WriteLayout writes it as an OCI layout in a tar file.
func (i Image) WriteLayout(to io.Writer) {
	w := tar.NewWriter(to)
	put := func(name string, data []byte) {
		must(0, w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data))}))
		must(w.Write(data))
	}
	for _, blob := range i.blobs {
		put(fmt.Sprintf("blobs/sha256/%x", sha256.Sum256(blob)), blob)
	}
	put("oci-layout", []byte(`{"imageLayoutVersion": "1.0.0"}`))
	put("index.json", fmt.Appendf(nil, `{"schemaVersion": 2, "manifests": [{"mediaType": "application/vnd.oci.image.manifest.v1+json", "digest": "sha256:%x", "size": %d}]}`,
		sha256.Sum256(i.blobs["1"]), len(i.blobs["1"])))
	must(0, w.Close())
}

// ServeHTTP has the image under the tag 1.
func (i Image) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if blob, ok := i.blobs[path.Base(r.URL.Path)]; ok {
		w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
		_, _ = w.Write(blob)
	} else if r.URL.Path != "/v2/" {
		http.Error(w, `{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}`, http.StatusNotFound)
	}
}

// Publish serves an image from a mock, and gives its name there.
func (u *User) Publish(image Image) (name string, registry *Mock) {
	registry = u.Mock(image)
	return strings.Replace(registry.Addr, "127.0.0.1", "localhost", 1) + "/tools:1", registry
}
