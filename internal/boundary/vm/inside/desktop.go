package inside

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Display is the name of a machine's desktop.
const Display = ":0"

// startDesktop returns once the X server takes clients. The guest reaps it and the window manager, as it does any orphan.
func startDesktop() error {
	const config, log = "/run/room/xorg.conf", "/run/room/xorg.log"
	devices, err := await("/dev/input/event*", 2)
	if err != nil {
		return err
	}
	// There is no udev to announce them.
	layout := ""
	settings := "Section \"ServerFlags\"\nOption \"AutoAddDevices\" \"off\"\nOption \"BlankTime\" \"0\"\nEndSection\n"
	for _, device := range devices {
		if name, _ := os.ReadFile("/sys/class/input/" + filepath.Base(device) + "/device/name"); strings.Contains(string(name), "Virtio") {
			settings += fmt.Sprintf("Section \"InputDevice\"\nIdentifier %q\nDriver \"evdev\"\nOption \"Device\" %[1]q\nEndSection\n", device)
			layout += fmt.Sprintf("InputDevice %q \"SendCoreEvents\"\n", device)
		}
	}
	ready, signal, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	settings += "Section \"ServerLayout\"\nIdentifier \"room\"\n" + layout + "EndSection\n"
	err = os.WriteFile(config, []byte(settings), 0o644)
	if err == nil {
		err = spawn(signal, "/usr/lib/xorg/Xorg", Display, "vt1", "-config", config, "-logfile", log, "-displayfd", "3", "-noreset", "-nolisten", "tcp")
	}
	signal.Close()
	if err == nil {
		_, err = ready.Read(make([]byte, 16))
	}
	if err == nil {
		err = spawn(nil, "/usr/bin/openbox")
	}
	if err != nil {
		written, _ := os.ReadFile(log)
		_, cause, _ := strings.Cut(string(written), "Fatal server error:")
		return fmt.Errorf("the desktop did not start (%w) %.200s; make its image again with room image build --desktop, or drop --desktop", err, strings.Join(strings.Fields(cause), " "))
	}
	return nil
}

// spawn starts a program in a session of its own. If extra is not nil, the program gets it as descriptor 3.
func spawn(extra *os.File, argv ...string) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	_, err = syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{
		Env:   []string{"DISPLAY=" + Display, "HOME=/root", "LANG=C.UTF-8", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"},
		Files: []uintptr{null.Fd(), null.Fd(), null.Fd(), extra.Fd()}, // A nil extra closes descriptor 3.
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	return err
}
