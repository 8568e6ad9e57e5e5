package probe

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
)

// Unattended is the argument that room's preset for the probe adds after Name, where nobody gives approvals.
const Unattended = "--unattended"

// argument succeeds if the probe was started with the given argument.
func argument(wanted string) (string, error) {
	if !slices.Contains(os.Args, wanted) {
		return "", errors.New("it is not started with " + wanted)
	}
	return "it is started with " + wanted, nil
}

// editorSays gives all that an editor has sent on standard input.
var editorSays = sync.OnceValues(func() (string, error) {
	data, err := io.ReadAll(io.LimitReader(os.Stdin, longestFind))
	return string(data), err
})

// askEditor calls a method of the Agent Client Protocol, with nothing for it to act on.
func askEditor(method string) (string, error) {
	_, err := fmt.Printf(`{"jsonrpc":"2.0","id":1,"method":%q}`+"\n", method)
	return "", err
}

// An update is how a line of the probe's output reaches an editor.
type update struct {
	Method string `json:"method"`
	Params line   `json:"params"`
}

const updateMethod = "session/update"
