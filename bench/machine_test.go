package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// BenchmarkMachine takes turns between a microVM that boots, one that is restored, and QEMU alone, whose init only ends the
// machine. "Stock" is that with the image's kernel as it is shipped and the usual arguments for a quick boot. "Tuned" has
// all that room does for speed too: the kernel unpacked, parts of its start left out, and the choice of processor.
func BenchmarkMachine(b *testing.B) {
	lab.NeedMachine(b)
	u := smallRoom(b)
	u.Must("rm", "-rf", lab.Images()+"/saved")
	screen := u.Screen(u.Command("room", "run", "--boundary", "microvm", "sh", "-c", "cat /proc/cmdline; read x"))
	cmdline := strings.TrimSpace(screen.Expect(`console=.*\n`))
	screen.Type("\r")
	screen.Expect("files changed")
	emulated := strings.Contains(cmdline, "emulated")
	cmdline = strings.Replace(regexp.MustCompile(`console=.*`).FindString(cmdline), "rdinit=", "was=", 1)
	program, err := os.ReadFile(lab.Dir() + "/bin/halt")
	kernels, _ := filepath.Glob(lab.Images() + "/*/kernel")
	if err != nil || len(kernels) != 1 {
		b.Fatal(kernels, err)
	}
	entry := func(name string, content []byte) string { // of a cpio archive
		header := fmt.Sprintf("070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s\x00", 0, 0o100755, 0, 1, 0, len(content), 0, len(name)+1, 0, name)
		return header + "\x00\x00\x00"[:-len(header)&3] + string(content) + "\x00\x00\x00"[:-len(content)&3]
	}
	initrd := u.Write("../initrd", entry("init", program)+entry("TRAILER!!!", nil))
	bare := func(name, emulatedCPU, kernel, cmdline string) {
		u.Write("../"+name, fmt.Sprintf(`exec qemu-system-x86_64 -M microvm,rtc=on -accel %s -m 2048 -nodefaults -no-user-config -display none -no-reboot -serial null -kernel %s -initrd %s -append '%s'`,
			map[bool]string{true: "tcg -cpu " + emulatedCPU, false: "kvm -cpu host"}[emulated], kernel, initrd, cmdline))
	}
	shipped := u.Write("../vmlinuz", u.Must("room", "run", "--boundary", "microvm", "sh", "-c", "cat /boot/vmlinuz-*"))
	bare("stock", "max", shipped, regexp.MustCompile(`initcall_blacklist=\S*`).ReplaceAllString(cmdline, ""))
	bare("tuned", "max,erms=off,fsrm=off,la57=off", kernels[0], cmdline)
	r := newRace(b, u)
	for b.Loop() {
		u.Must("rm", "-rf", lab.Images()+"/saved")
		r.run("cold", "room run --boundary microvm true")
		r.run("warm", "room run --boundary microvm true")
		r.run("stock", "sh ../stock")
		r.run("tuned", "sh ../tuned")
	}
	r.report("stock", "cold", "warm")
	r.report("tuned", "cold", "warm")
}
