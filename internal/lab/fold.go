package lab

import (
	"bufio"
	"os"
	"os/exec"
	"runtime"
)

// Folding is the Preparation for FoldingFolder.
func Folding(dir string) ([]string, error) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return nil, nil
	}
	return Build("./internal/lab/foldfs")(dir)
}

// FoldingFolder makes a folder in which names that differ in case or Unicode form are one. On Linux that needs root.
func (u *User) FoldingFolder() string {
	u.t.Helper()
	dir := must(os.MkdirTemp(u.Home, "folding"))
	if _, err := os.Stat(u.Home + "/.GITCONFIG"); err == nil {
		return dir
	} else if _, err := exec.LookPath("foldfs"); err != nil {
		u.t.Skip("a filesystem that folds case is mounted only by root")
	}
	cmd := exec.Command("foldfs", must(os.MkdirTemp(u.Home, "stored")), dir)
	input, output := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	must(0, cmd.Start())
	u.t.Cleanup(func() { _, _ = input.Close(), cmd.Wait() })
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		Missing(u.t, "cannot mount with FUSE")
	}
	return dir
}
