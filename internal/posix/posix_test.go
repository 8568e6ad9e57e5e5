//go:build unix

package posix

import (
	"bytes"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func procArgs(count uint32, rest string) []byte {
	return append(binary.NativeEndian.AppendUint32(nil, count), rest...)
}

func TestProcArgsKeepsVariablesApartFromArguments(t *testing.T) {
	arguments, variables := splitProcArgs(procArgs(3, "/bin/sh\x00\x00\x00sh\x00\x00-c\x00KEY=1\x00"))
	if string(arguments) != "sh\x00\x00-c\x00" || string(variables) != "KEY=1\x00" {
		t.Errorf("%q and %q", arguments, variables)
	}
}

func FuzzProcArgs(f *testing.F) {
	f.Add(procArgs(1, "/bin/sh\x00\x00sh\x00KEY=1\x00"))
	f.Add(procArgs(1<<31, "/bin/sh"))
	f.Fuzz(func(t *testing.T, data []byte) {
		arguments, variables := splitProcArgs(data)
		if !bytes.HasSuffix(data, slices.Concat(arguments, variables)) {
			t.Errorf("%q and %q are not the end of %q", arguments, variables, data)
		}
	})
}

func TestAChildIsFoundUntilItEnds(t *testing.T) {
	cmd := exec.Command("cat")
	cmd.Env = []string{"MADE_UP=1"}
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	_, _ = input.Write([]byte{0})
	_, _ = output.Read(make([]byte, 1))
	pid := cmd.Process.Pid
	arguments, err := Arguments(pid)
	if p, running := Describe(pid); !running || p.Parent != os.Getpid() || !slices.Contains(PIDs(), pid) || string(arguments) != "cat\x00" {
		t.Errorf("%+v, %v, %q, %v", p, running, arguments, err)
	}
	input.Close()
	_ = cmd.Wait()
	if _, running := Describe(pid); running {
		t.Error("it is still described")
	}
}

func TestALongPathGetsAShortOneThatDoesNotLast(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("x", 120))
	var used string
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	err := ViaShortPath(dir+"/socket", func(short string) error {
		used = short
		return os.WriteFile(short, nil, 0o600)
	})
	_, errLong := os.Stat(dir + "/socket")
	if _, errShort := os.Stat(used); err != nil || errLong != nil || errShort == nil || len(used) > 103 {
		t.Errorf("%s: %v, %v, %v", used, err, errLong, errShort)
	}
}
