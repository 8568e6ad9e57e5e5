package lab

import (
	"errors"
	"os"
)

// On macOS the lab has the cleared environment and the scratch home, but the machine's own network and processes. A
// profile around it would keep a room from having one.

func makeDir() (string, error) { return os.MkdirTemp("/private/tmp", "room-lab-") }

func isolate(env []string) (int, error) {
	cmd := again(append(env, stageVar+"=test"))
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

func initialise() (int, error) { return 0, errors.ErrUnsupported }
