//go:build !windows && !aswindows

package console

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agent-room/room/internal/hostpath"
)

// editorVariables are those by which editors find their settings, and their windows that are open already.
const editorVariables = "VSCODE_IPC_HOOK_CLI NVIM NVIM_APPNAME VIMRUNTIME HELIX_RUNTIME EMACS_SOCKET_NAME ALTERNATE_EDITOR"

// Editor returns the command line of the user's editor, or "".
func Editor() string {
	return cmp.Or(strings.TrimSpace(os.Getenv("VISUAL")), strings.TrimSpace(os.Getenv("EDITOR")))
}

// Edit opens a folder in the Editor, which must be set, and waits for that. The editor is not looked for in writable.
// It starts in the folder's parent, since a shim or an interpreter may load files from where it starts.
func Edit(dir string, writable hostpath.Writable) error {
	editor, err := pinProgram(Editor(), writable)
	if err != nil {
		return fmt.Errorf("cannot start your editor: %w; set VISUAL to one that opens folders", err)
	}
	cmd := writable.Command(context.Background(), "sh", "-c", editor+` "$1"`, "sh", dir)
	cmd.Dir = filepath.Dir(dir)
	cmd.Env = slices.DeleteFunc(writable.Environ(editor, editorVariables), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == "GIT_DIR" || name == "GIT_WORK_TREE" || name == "GIT_INDEX_FILE"
	})
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	interrupts := make(chan os.Signal, 1) // Ctrl-C is the editor's
	signal.Notify(interrupts, syscall.SIGINT, syscall.SIGQUIT)
	defer signal.Stop(interrupts)
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("your editor has failed: %w; set VISUAL to one that opens folders, or open %s yourself", err, dir)
	}
	return nil
}
