package confine

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/wire"
)

// Versions of Landlock's interface.
const (
	abiRefer    = 2 // Linux 5.19; before it, any file rule breaks renames between folders
	abiTruncate = 3
	abiScopes   = 6 // Linux 6.12
)

const (
	fileWrites = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	allWrites  = fileWrites | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO |
		unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
)

func landlockABI() (int, error) {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0, errno
	}
	return int(abi), nil
}

// Scoped reports whether this kernel has Landlock's scopes, which keep the workload's signals from the guest,
// apart from the thread that forks. A signal to that thread can at worst end the room.
func Scoped() bool {
	abi, err := landlockABI()
	return err == nil && abi >= abiScopes
}

// NoLandlock reports whether this kernel is without Landlock.
func NoLandlock() bool {
	_, err := landlockABI()
	return errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EOPNOTSUPP)
}

// applyLandlock restricts the calling thread. Any file rule forbids mounting, so a workload that may
// nest gets scopes alone.
func applyLandlock(command wire.Command) error {
	abi, err := landlockABI()
	if command.OwnKernel && NoLandlock() {
		return nil
	} else if err != nil {
		return err
	}
	var attr unix.LandlockRulesetAttr
	if abi >= abiScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
	}
	var writable []string
	if !command.Nested {
		if abi < abiRefer {
			return errors.New("this kernel's version is too old for file rules")
		}
		attr.Handled_access_fs = allWrites
		writable = command.Writable
		if abi < abiTruncate {
			attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
		}
	}
	if attr == (unix.LandlockRulesetAttr{}) {
		return nil
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(ruleset))
	for _, path := range writable {
		if err := allowBeneath(ruleset, path, attr.Handled_access_fs); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func allowBeneath(ruleset uintptr, path string, access uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		access &= fileWrites
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
