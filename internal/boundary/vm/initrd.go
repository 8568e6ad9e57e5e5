package vm

import (
	"bytes"
	"cmp"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary/vm/inside"
	"github.com/agent-room/room/internal/wire"
)

// writeInitrd writes the machine's first filesystem: this program, the drivers, and what to do with them.
func (p *machinePlan) writeInitrd(path string, h hardware) error {
	modules, err := p.image.Kernel.Modules(append(p.vmm.modules(h), p.image.Filesystem)...)
	if err != nil {
		return err
	}
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	defer out.Close()
	boot := inside.Boot{
		Address:    p.Address,
		Hostname:   p.Hostname,
		Transport:  p.vmm.transport,
		Filesystem: p.image.Filesystem,
		Full:       p.full,
		Lasting:    p.Lasting != "",
		Desktop:    h.desktop,
		Emulated:   !h.kvm,
	}
	archive := &cpio{w: out}
	archive.addProgram(inside.InitName, "/proc/self/exe")
	for _, file := range modules {
		boot.Modules = append(boot.Modules, "/"+filepath.Base(file))
		archive.addModule("/"+filepath.Base(file), file)
	}
	var message bytes.Buffer
	_ = wire.Send(&message, boot) // This cannot fail.
	archive.add(inside.BootFile, int64(message.Len()), &message)
	archive.add("/TRAILER!!!", 0, &message)
	return cmp.Or(archive.err, out.Close())
}

// A cpio writes regular files in the kernel's "newc" format.
type cpio struct {
	w   io.Writer
	err error
}

// addModule adds a kernel module without the marker of its signature. The image's digest vouches for the module, and
// checking the signature is slow.
func (c *cpio) addModule(name, source string) {
	data, err := os.ReadFile(source)
	data = bytes.TrimSuffix(data, []byte("~Module signature appended~\n"))
	c.err = cmp.Or(c.err, err)
	c.add(name, int64(len(data)), bytes.NewReader(data))
}

// addProgram adds an ELF program without its symbols, which are a third of its size and come after all that is loaded.
func (c *cpio) addProgram(name, source string) {
	file, err := os.Open(source)
	c.err = cmp.Or(c.err, err)
	if err != nil {
		return
	}
	defer file.Close()
	program, err := elf.NewFile(file)
	c.err = cmp.Or(c.err, err)
	if err != nil {
		return
	}
	var end uint64
	for _, segment := range program.Progs {
		end = max(end, segment.Off+segment.Filesz)
	}
	c.add(name, int64(end), file)
}

func (c *cpio) add(path string, size int64, content io.Reader) {
	padding := func(n int64) []byte { return make([]byte, -n&3) }
	name := path[1:] + "\x00"
	// After the inode: mode, owner, group, links, time, size, two devices, the name's length and a checksum.
	header := fmt.Appendf(nil, "070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s", 0, unix.S_IFREG|0o755, 0, 1, 0, size, 0, len(name), 0, name)
	_, errHeader := c.w.Write(append(header, padding(int64(len(header)))...))
	_, errContent := io.CopyN(c.w, content, size)
	_, errPadding := c.w.Write(padding(size))
	c.err = cmp.Or(c.err, errHeader, errContent, errPadding)
}
