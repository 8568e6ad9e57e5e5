package secret

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"
)

var errKeychain = errors.New("the Keychain does not give its item")

// A KeychainItem is another program's password in the Keychain of macOS. The zero value is none.
type KeychainItem struct{ tool, service, account string }

// NewKeychainItem names the user's item of a service, or none on another system. A program that has been moved to another
// folder has an item of its own for it.
func NewKeychainItem(service, movedTo string) KeychainItem {
	if runtime.GOOS != "darwin" || service == "" {
		return KeychainItem{}
	}
	return KeychainItem{"/usr/bin/security", serviceFor(service, movedTo), os.Getenv("USER")}
}

func serviceFor(service, movedTo string) string {
	if movedTo == "" {
		return service
	}
	sum := sha256.Sum256([]byte(norm.NFC.String(movedTo)))
	return service + "-" + hex.EncodeToString(sum[:4])
}

// read fails with fs.ErrNotExist if there is no such item.
func (k KeychainItem) read() (string, error) {
	if k.service == "" {
		return "", fs.ErrNotExist
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // it waits for as long as a prompt stays open
	defer cancel()
	args := []string{"find-generic-password", "-w", "-s", k.service}
	if k.account != "" {
		args = append(args, "-a", k.account)
	}
	output, err := exec.CommandContext(ctx, k.tool, args...).Output()
	const notFound = 44
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == notFound {
		return "", fs.ErrNotExist
	} else if err != nil {
		return "", fmt.Errorf("%w %q (%v)", errKeychain, k.service, err) //nolint:errorlint // its status is not room's
	}
	item := strings.TrimSpace(string(output))
	if decoded, err := hex.DecodeString(item); err == nil && strings.HasPrefix(string(decoded), "{") { // as it prints all but plain ASCII
		return string(decoded), nil
	}
	return item, nil
}
