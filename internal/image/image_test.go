package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/statefile"
)

func TestMain(m *testing.M) { lab.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// layerOf takes NAME=CONTENT for a file, NAME->TARGET for a link, NAME=>TARGET for a hard link and NAME/ for a folder.
func layerOf(entries ...string) []byte {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, entry := range entries {
		h, content := &tar.Header{Name: entry, Mode: 0o755, Typeflag: tar.TypeDir}, ""
		if name, target, ok := strings.Cut(entry, "->"); ok {
			h.Name, h.Linkname, h.Typeflag = name, target, tar.TypeSymlink
		} else if name, target, ok := strings.Cut(entry, "=>"); ok {
			h.Name, h.Linkname, h.Typeflag = name, target, tar.TypeLink
		} else if h.Name, content, ok = strings.Cut(entry, "="); ok {
			h.Size, h.Typeflag = int64(len(content)), tar.TypeReg
		}
		must(0, w.WriteHeader(h))
		must(io.WriteString(w, content))
	}
	must(0, w.Close())
	return data.Bytes()
}

func imageOf(layers ...[]byte) v1.Image {
	image := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: v1.Config{Env: []string{"A=b"}}}))
	for _, data := range layers {
		image = must(mutate.AppendLayers(image, must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }))))
	}
	return image
}

func dockerArchive(t testing.TB, image v1.Image) string {
	t.Helper()
	file := t.TempDir() + "/image.tar"
	must(0, tarball.WriteToFile(file, name.MustParseReference("example.com/tools:1"), image))
	return file
}

func ociLayout(t testing.TB, image v1.Image) string {
	t.Helper()
	dir := t.TempDir()
	must(0, must(layout.Write(dir, empty.Index)).AppendImage(image))
	return dir
}

func newStore(t testing.TB) Store {
	t.Helper()
	return Store{Dir: t.TempDir() + "/images"}
}

// inDisk asks e2fsprogs, which shares no code with the converter.
func inDisk(t *testing.T, i *Image, request string) string {
	t.Helper()
	if _, err := exec.LookPath("/usr/sbin/debugfs"); err != nil {
		lab.Missing(t, "debugfs is not installed")
	}
	return string(must(exec.Command("/usr/sbin/debugfs", "-R", request, i.Root()).Output()))
}

func (s Store) holds() (names []string) {
	entries, _ := filepath.Glob(s.Dir + "/*/*")
	for _, path := range entries {
		names = append(names, filepath.Base(path))
	}
	return slices.Sorted(slices.Values(names))
}

func TestEveryWayInGivesTheSameImage(t *testing.T) {
	image := imageOf(layerOf("etc/", "etc/kept=lower", "etc/changed=lower", "etc/gone=lower", "opt/", "opt/gone=lower"),
		layerOf("etc/changed=upper", "etc/.wh.gone=", ".wh.opt=", "link->etc/kept", "twin=>etc/changed"))
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	reference := strings.TrimPrefix(server.URL, "http://") + "/team/tools:1"
	must(0, remote.Write(must(name.ParseReference(reference)), image))
	packed := t.TempDir() + "/layout.tar.gz"
	must(exec.Command("tar", "-czf", packed, "-C", ociLayout(t, image), ".").Output())

	for _, source := range []string{dockerArchive(t, image), ociLayout(t, image), packed, reference} {
		s := newStore(t)
		add := s.Import
		if source == reference {
			add = s.Pull
		}
		i, err := add(t.Context(), source, "tools")
		if err != nil || i.Digest != must(image.ConfigName()).String() || !slices.Equal(i.Env, []string{"A=b"}) || i.Kernel != nil {
			t.Fatalf("from %s: %+v, %v", source, i, err)
		}
		for path, want := range map[string]string{"etc/kept": "lower", "etc/changed": "upper", "twin": "upper", "etc/gone": "", "opt/gone": ""} {
			if got := inDisk(t, i, "cat "+path); got != want {
				t.Errorf("from %s, %s holds %q", source, path, got)
			}
		}
		if info := must(os.Stat(i.Root())); info.Mode().Perm() != 0o444 {
			t.Errorf("its disk is %v", info.Mode())
		}
	}
	if _, err := newStore(t).Pull(t.Context(), reference+"0", "tools"); err == nil || !strings.Contains(err.Error(), "MANIFEST_UNKNOWN") {
		t.Errorf("a tag that does not exist: %v", err)
	}
}

func TestAnArchiveThatBuildWritesImports(t *testing.T) {
	data := layerOf("file=text")
	digest, size, _ := v1.SHA256(bytes.NewReader(data))
	config, path := Recipe{Desktop: true, Agents: []Agent{{Command: "claude"}}}.config(digest), t.TempDir()+"/out.tar"
	file := must(openUnnamed(path))
	defer file.Close()
	if must(0, writeLayout(file, config, v1.Descriptor{Digest: digest, Size: size}, bytes.NewReader(data))); len(must(os.ReadDir(filepath.Dir(path)))) > 0 {
		t.Error("a part of the file can be seen")
	}
	must(0, giveName(file, path))
	if i, err := newStore(t).Import(t.Context(), path, Default); err != nil || i.Digest != digestOf(config) || !i.Desktop || !slices.Equal(i.Agents, []string{"claude"}) {
		t.Errorf("got %+v, %v", i, err)
	}
}

func TestNoEntryLeadsOutOfTheDisk(t *testing.T) {
	outside := t.TempDir()
	up := strings.Repeat("../", 12) + outside[1:]
	must(0, os.WriteFile(outside+"/canary", []byte("canary"), 0o644))
	for _, entries := range [][]string{
		{up + "/canary=changed"}, {outside + "/canary=changed"}, {"link->" + outside, "link/canary=changed"}, {"link->" + up + "/canary", "link=changed"},
		{"twin=>" + outside + "/canary"}, {"boot/vmlinuz-1=kernel", "lib/modules/1/modules.dep=" + up + "/canary/virtio_blk.ko: " + up + "/canary"},
	} {
		s := newStore(t)
		i, err := s.Import(t.Context(), dockerArchive(t, imageOf(layerOf(entries...))), "tools")
		if err == nil && inDisk(t, i, "cat twin") != "" || err != nil && s.holds() != nil {
			t.Errorf("with %q: %v, and the store holds %q", entries, err, s.holds())
		}
		if string(must(os.ReadFile(outside+"/canary"))) != "canary" || len(must(os.ReadDir(outside))) != 1 {
			t.Fatalf("%q has written outside", entries)
		}
	}
}

func TestWhatIsRefusedLeavesNothingAndReplacesNothing(t *testing.T) {
	defer func(bytes int64, entries int) { mostBytes, mostEntries = bytes, entries }(mostBytes, mostEntries)
	mostBytes, mostEntries = 1<<20, 4
	sound := imageOf(layerOf("file=sound"))
	tampered := ociLayout(t, imageOf(layerOf("file=signed")))
	for _, blob := range must(filepath.Glob(tampered + "/blobs/*/*")) {
		if must(os.ReadFile(blob))[0] != '{' {
			must(0, os.WriteFile(blob, layerOf("file=forged"), 0o644))
		}
	}
	cut := dockerArchive(t, sound)
	must(0, os.Truncate(cut, 700))
	var module strings.Builder
	packer := gzip.NewWriter(&module)
	must(packer.Write(make([]byte, 2<<20)))
	must(0, packer.Close())
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()

	s := newStore(t)
	kept := must(s.Import(t.Context(), dockerArchive(t, sound), "tools"))
	before := s.holds()
	for want, source := range map[string]string{
		"limit of 1.0 MB": dockerArchive(t, imageOf(layerOf("large="+strings.Repeat("0", 2<<20)))),
		"or 4 entries":    dockerArchive(t, imageOf(layerOf("a=", "b=", "c=", "d=", "e="))),
		"4 entries; use":  dockerArchive(t, imageOf(layerOf(slices.Repeat([]string{".wh.a="}, 9)...))),
		"1.0 MB or":       dockerArchive(t, imageOf(layerOf("boot/vmlinuz-1=", "lib/modules/1/modules.dep=ext4.ko.gz:", "lib/modules/1/ext4.ko.gz="+module.String()))),
		"limit is 256":    dockerArchive(t, imageOf(slices.Repeat([][]byte{layerOf()}, 257)...)),
		"of 4096 bytes":   dockerArchive(t, imageOf(layerOf(strings.Repeat("n", 4097)+"="))),
		"4194304 bytes":   dockerArchive(t, must(mutate.Config(sound, v1.Config{User: strings.Repeat("u", 4<<20)}))),
		"does not match":  tampered,
		"no OCI layout":   cut,
		"no file":         "/dev/zero",
		"it is for":       dockerArchive(t, must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "windows"}))),
		"canceled":        dockerArchive(t, imageOf(layerOf("file=other"))),
	} {
		ctx := t.Context()
		if want == "canceled" {
			ctx = interrupted
		}
		if _, err := s.Import(ctx, source, "tools"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
		if !slices.Equal(s.holds(), before) || must(s.Open("tools")).Digest != kept.Digest {
			t.Errorf("after %q the store holds %q", want, s.holds())
		}
	}
}

func TestAPullThatIsCutOffLeavesNothing(t *testing.T) {
	image, backend := imageOf(layerOf("file=text")), registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	layer := must(must(image.Layers())[0].Digest()).String()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, layer) {
			_, _ = io.CopyN(w, must(must(image.Layers())[0].Compressed()), 40)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	defer server.Close()
	reference, s := strings.TrimPrefix(server.URL, "http://")+"/tools:1", newStore(t)
	must(0, remote.Write(must(name.ParseReference(reference)), image))
	if _, err := s.Pull(t.Context(), reference, "tools"); err == nil || s.holds() != nil {
		t.Errorf("got %v, and the store holds %q", err, s.holds())
	}
}

func TestAnImageIsSharedCheckedAndRemovedWithItsLastName(t *testing.T) {
	s, archive := newStore(t), dockerArchive(t, imageOf(layerOf("file=text")))
	if _, err := s.Open(Default); !errors.Is(err, ErrNotFound) || !strings.HasSuffix(err.Error(), ": room image build") {
		t.Errorf("with no image: %v", err)
	}
	must(0, os.MkdirAll(s.Dir+"/"+partialDirs+"killed/image", 0o755))
	i := must(s.Import(t.Context(), archive, "one"))
	must(s.Import(t.Context(), archive, "example.com/two:1"))
	if want := []string{"example.com%2Ftwo%3A1", recordFile, "one", rootFile}; !slices.Equal(s.holds(), want) || must(s.Open(i.Digest[:19])).Root() != i.Root() {
		t.Errorf("the store holds %q", s.holds())
	}
	if _, err := s.Bootable("one"); err == nil || !strings.Contains(err.Error(), "has no kernel") {
		t.Errorf("with no kernel anywhere: %v", err)
	}

	must(0, os.Chmod(i.Root(), 0o644))
	disk := must(os.OpenFile(i.Root(), os.O_WRONLY, 0))
	must(disk.WriteAt([]byte("x"), 7))
	disk.Close()
	if _, err := s.Open("one"); err == nil || !strings.Contains(err.Error(), "no longer matches") {
		t.Errorf("after a change to its disk: %v", err)
	}
	must(s.Import(t.Context(), archive, "one"))

	must(s.Remove("one"))
	must(s.Open("example.com/two:1"))
	if must(s.Remove(i.Digest)); s.holds() != nil {
		t.Errorf("the store still holds %q", s.holds())
	}
	for _, bad := range []string{"", "-x", "../x", "a b", "a\x1b", i.Digest, strings.Repeat("a", 300)} {
		if _, err := s.Import(t.Context(), archive, bad); err == nil {
			t.Errorf("the name %q was taken", bad)
		}
	}
}

func TestAKernelIsFoundWithItsDriversInOrder(t *testing.T) {
	s := newStore(t)
	must(s.Import(t.Context(), dockerArchive(t, imageOf(layerOf(
		"boot/vmlinuz-6.9=old", "lib/modules/6.9/modules.dep=", "boot/vmlinuz-7.0=has no modules", "boot/vmlinuz-6.12=new",
		"usr/lib/modules/6.12/modules.dep=k/virtio_blk.ko: k/virtio-ring.ko k/virtio.ko\n", "usr/lib/modules/6.12/modules.builtin=k/ext4.ko\n",
		"usr/lib/modules/6.12/k/virtio_blk.ko=3", "usr/lib/modules/6.12/k/virtio-ring.ko=2", "usr/lib/modules/6.12/k/virtio.ko=1",
	))), Default))
	must(s.Import(t.Context(), dockerArchive(t, imageOf(layerOf("file="))), "borrower"))
	kept := t.TempDir()
	must(0, must(s.Bootable("borrower")).Keep(kept))
	must(0, os.RemoveAll(s.Dir))
	k := must(Kept(kept)).Kernel
	got := string(must(os.ReadFile(k.File())))
	for _, file := range must(k.Modules("ext4", "virtio_blk")) {
		got += string(must(os.ReadFile(file)))
	}
	if _, err := k.Modules("overlay"); got != "new123" || err == nil {
		t.Errorf("got %q, and for a driver that it lacks %v", got, err)
	}
}

func TestAStoreOfFormat1Opens(t *testing.T) {
	s := newStore(t)
	must(0, os.CopyFS(s.Dir, os.DirFS("testdata/format1")))
	if i, err := s.Bootable("example"); err != nil || i.Kernel.Release != "6.1" || len(must(i.Kernel.Modules("virtio_blk"))) != 1 || !i.Desktop {
		t.Fatalf("got %+v, %v", i, err)
	}
	must(0, os.WriteFile(s.tagFile("later"), []byte(`{"format": 2}`), 0o644))
	if _, err := s.Remove("example"); !errors.Is(err, statefile.ErrNewer) || !slices.Contains(s.holds(), rootFile) {
		t.Errorf("in a later release's store: %v", err)
	}
}

func TestOnlyDebiansOwnSourcesOfTheHostAreUsed(t *testing.T) {
	const debian, targets = "ID=debian\nVERSION_CODENAME=bookworm\n", `Debian|http://mirror.example/debian/|bookworm|main
		Debian|http://mirror.example/debian/|bookworm|main
		Debian|http://mirror.example/security/|bookworm-security|main
		Debian Backports|http://mirror.example/debian/|bookworm-backports|main
		Vendor|http://vendor.example/|bookworm|main`
	for _, c := range [][3]string{
		{debian, "", "bookworm: deb http://mirror.example/debian/ bookworm main, deb http://mirror.example/security/ bookworm-security main"},
		{debian, "trixie", "trixie: deb http://mirror.example/debian/ trixie main, deb http://mirror.example/security/ trixie-security main"},
		{"ID=ubuntu\nVERSION_CODENAME=noble\n", "", fallbackSuite + ": "},
	} {
		if suite, sources := debianSources(c[0], targets, c[1]); suite+": "+strings.Join(sources, ", ") != c[2] {
			t.Errorf("for %q: %s, %q", c[:2], suite, sources)
		}
	}
}

func FuzzLayer(f *testing.F) {
	f.Add(layerOf("a/", "a/b=c", "d->a", "e=>a/b", "boot/vmlinuz-1=x", "lib/modules/1/modules.dep=virtio_blk.ko: a", "lib/modules/1/virtio_blk.ko="))
	defer func(bytes int64) { mostBytes = bytes }(mostBytes)
	mostBytes = 1 << 20
	f.Fuzz(func(t *testing.T, data []byte) {
		digest, size, _ := v1.SHA256(bytes.NewReader(data))
		s := newStore(t)
		w := must(s.newStaging())
		_, err := w.add(t.Context(), source{Recipe{}.config(digest), []blob{{size, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }}}}, "x")
		if w.close(); (err == nil) != (s.holds() != nil) {
			t.Errorf("got %v, and the store holds %q", err, s.holds())
		}
	})
}

func FuzzKernel(f *testing.F) {
	header := make([]byte, 0x260)
	copy(header[0x202:], "HdrS")
	header[0x24c] = 0x20
	f.Add(header)
	f.Fuzz(func(t *testing.T, data []byte) {
		if plain := unpackKernel(data); plain != nil && !bytes.HasPrefix(plain, []byte("\x7fELF")) {
			t.Errorf("got %.20q", plain)
		}
	})
}
