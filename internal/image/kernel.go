package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pierrec/lz4/v4"
)

// drivers are all that a machine may need before it has its root.
var drivers = []string{
	"virtio_mmio", "virtio_pci", "virtio_blk", "virtio_console", "vmw_vsock_virtio_transport", "ext4", "overlay", "bochs", "evdev", "virtio_input",
}

// Limits on what is taken out of an image.
const (
	largestKernel = 256 << 20
	mostModules   = 64
)

// A kernelFinder sets aside the files of kernels as an image's entries pass, since they come in any order.
type kernelFinder struct {
	spool *os.File
	size  int64
	taken int64                        // bytes, unpacked
	files map[string]*io.SectionReader // with no usr/ before lib
}

func newKernelFinder(spool string) (*kernelFinder, error) {
	f, err := os.Create(spool)
	return &kernelFinder{spool: f, files: map[string]*io.SectionReader{}}, err
}

// watch gives where to write an entry's content.
func (k *kernelFinder) watch(h *tar.Header, to io.Writer) io.Writer {
	name := strings.TrimPrefix(h.Name, "usr/")
	if h.Typeflag != tar.TypeReg || h.Size > largestKernel || !strings.HasPrefix(name, "boot/vmlinuz-") && !strings.HasPrefix(name, "lib/modules/") {
		return to
	}
	k.files[name], k.size = io.NewSectionReader(k.spool, k.size, h.Size), k.size+h.Size
	return io.MultiWriter(to, k.spool)
}

func (k *kernelFinder) read(name string) ([]byte, error) {
	if k.files[name] == nil {
		return nil, fmt.Errorf("its kernel lacks %.200q; install that kernel in it again", name)
	}
	data, err := unpack(io.NewSectionReader(k.files[name], 0, k.files[name].Size()))
	k.taken += int64(len(data))
	if k.taken > min(mostBytes, 2*largestKernel) {
		return nil, tooLarge()
	}
	return data, err
}

func unpack(r io.Reader) ([]byte, error) {
	plain, err := decompress(r)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(plain, largestKernel+1))
	if len(data) > largestKernel {
		return nil, tooLarge()
	}
	return data, err
}

// isNewer orders two releases of Linux by their numbers, and then as text.
func isNewer(release, than string) bool {
	return cmp.Or(slices.Compare(numbers(release), numbers(than)), strings.Compare(release, than)) > 0
}

// extract writes the newest kernel that has its modules, if there is one, and what it needs of them.
func (k *kernelFinder) extract(dir string) (*Kernel, error) {
	kernel := &Kernel{Drivers: map[string][]string{}, dir: dir}
	for name := range k.files {
		release, ok := strings.CutPrefix(name, "boot/vmlinuz-")
		hasModules := k.files["lib/modules/"+release+"/modules.dep"] != nil
		if ok && hasModules && isNewer(release, kernel.Release) {
			kernel.Release = release
		}
	}
	if kernel.Release == "" {
		return nil, nil
	}
	modules := "lib/modules/" + kernel.Release + "/"
	packed, errKernel := k.read("boot/vmlinuz-" + kernel.Release)
	needs, errNeeds := k.read(modules + "modules.dep")
	builtIn, _ := k.read(modules + "modules.builtin") // then none counts as that
	if err := cmp.Or(errKernel, errNeeds); err != nil {
		return nil, err
	}
	if plain := unpackKernel(packed); plain != nil {
		packed = plain
		kernel.ELF = true
	}
	names := []string{kernelFile}
	if err := os.WriteFile(kernel.File(), packed, 0o600); err != nil {
		return nil, err
	}
	for _, driver := range drivers {
		files, found := loadOrder(driver, string(needs), string(builtIn))
		if driver == "ext4" && len(files) > 0 { // which it asks for only when it mounts
			checksum, _ := loadOrder("crc32c_generic", string(needs), "")
			files = append(checksum, files...)
		}
		if !found || len(files) > mostModules {
			continue
		}
		kernel.Drivers[driver] = []string{}
		for _, source := range files {
			name := moduleName(source) + ".ko"
			kernel.Drivers[driver] = append(kernel.Drivers[driver], name)
			if slices.Contains(names, name) {
				continue
			}
			data, err := k.read(modules + source)
			if err != nil {
				return nil, err
			}
			if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
				return nil, err
			}
			names = append(names, name)
		}
	}
	var err error
	kernel.Files, err = sealAll(dir, names)
	return kernel, err
}

func numbers(release string) (all []int) {
	for _, digits := range strings.FieldsFunc(release, func(r rune) bool { return r < '0' || r > '9' }) {
		var n int
		_, _ = fmt.Sscanf(digits, "%d", &n)
		all = append(all, n)
	}
	return all
}

func moduleName(file string) string {
	name, _, _ := strings.Cut(path.Base("/"+file), ".")
	return strings.NewReplacer("-", "_", "/", "").Replace(name)
}

// loadOrder reads modules.dep, in which each module comes before all that it needs, and modules.builtin.
func loadOrder(driver, needs, builtIn string) (files []string, found bool) {
	for line := range strings.Lines(needs) {
		if file, rest, _ := strings.Cut(line, ":"); strings.Contains(file, driver[:3]) && moduleName(file) == driver {
			files = append([]string{file}, strings.Fields(rest)...)
			slices.Reverse(files)
			return files, true
		}
	}
	return nil, slices.ContainsFunc(strings.Fields(builtIn), func(file string) bool { return moduleName(file) == driver })
}

// unpackKernel gives the ELF file in a bzImage, if it can be unpacked here and a monitor can enter it directly.
func unpackKernel(bzImage []byte) []byte {
	const sectorsAt, magicAt, payloadAt, sizeSuffix = 0x1f1, 0x202, 0x248, 4 // in the boot protocol's header
	if len(bzImage) < payloadAt+8 || string(bzImage[magicAt:magicAt+4]) != "HdrS" {
		return nil
	}
	start := (int64(bzImage[sectorsAt])+1)*512 + int64(binary.LittleEndian.Uint32(bzImage[payloadAt:]))
	end := start + int64(binary.LittleEndian.Uint32(bzImage[payloadAt+4:]))
	if end > int64(len(bzImage)) || end-start < 2*sizeSuffix {
		return nil
	}
	var payload io.Reader
	switch packed := bzImage[start:end]; string(packed[:2]) {
	case "\x02\x21":
		payload = lz4.NewReader(bytes.NewReader(packed[:len(packed)-sizeSuffix]))
	case "\x1f\x8b": // which has the size anyway
		payload = bytes.NewReader(packed)
	default:
		payload = bytes.NewReader(packed[:len(packed)-sizeSuffix])
	}
	plain, err := unpack(payload)
	if err != nil {
		return nil
	}
	program, err := elf.NewFile(bytes.NewReader(plain))
	if err != nil {
		return nil
	}
	for _, p := range program.Progs {
		const pvhEntry = "\x12\x00\x00\x00Xen\x00" // a note's type and name
		if notes, _ := io.ReadAll(io.LimitReader(p.Open(), 64<<10)); p.Type == elf.PT_NOTE && bytes.Contains(notes, []byte(pvhEntry)) {
			return plain
		}
	}
	return nil
}
