//go:build !windows && !aswindows

package doctor

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

const cloning = "APFS"

// mountTable is in the form of Linux's.
func mountTable() string {
	count, _ := unix.Getfsstat(nil, unix.MNT_NOWAIT)
	mounts := make([]unix.Statfs_t, max(count, 0))
	count, _ = unix.Getfsstat(mounts, unix.MNT_NOWAIT)
	var table strings.Builder
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)
	for _, m := range mounts[:min(max(count, 0), len(mounts))] {
		fmt.Fprintln(&table, "-", escape.Replace(unix.ByteSliceToString(m.Mntonname[:])), unix.ByteSliceToString(m.Fstypename[:]), "-")
	}
	return table.String()
}

func landlockABI() (int, error) { return 0, errors.ErrUnsupported }

func sameMount(a, b string) bool {
	var x, y unix.Stat_t
	return unix.Stat(a, &x) == nil && unix.Stat(b, &y) == nil && x.Dev == y.Dev
}

var errNoNamespaces = errors.New("macOS has no namespaces; use room doctor")

func nest() error { return errNoNamespaces }

func mountProc() error { return errNoNamespaces }
