package safefs

import "golang.org/x/sys/unix"

// A Layer reads and sets the marks that overlayfs keeps in a folder which is one of its layers, or is the overlay itself.
type Layer struct{ dir *Dir }

// Layer returns d as a part of an overlay.
func (d *Dir) Layer() Layer { return Layer{d} }

// CopyUp has an overlay take name into its upper layer, by setting its access time to what it is.
func (l Layer) CopyUp(name string) error {
	return l.dir.at("copy up", name, func(dir int, base string) error {
		var st unix.Stat_t
		if err := unix.Fstatat(dir, base, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
		return unix.UtimesNanoAt(dir, base, []unix.Timespec{st.Atim, {Nsec: keepTime}}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// Opaque reports whether a folder hides those of its name in the layers below.
func (l Layer) Opaque(name string) bool {
	sub, err := l.dir.Sub(name)
	if err != nil {
		return false
	}
	defer sub.Close()
	var value [2]byte
	n, err := unix.Fgetxattr(sub.fd, opaqueAttr, value[:])
	return err == nil && n == 1 && value[0] == 'y'
}

// SetOpaque makes a folder opaque, or not.
func (l Layer) SetOpaque(name string, opaque bool) error {
	if l.Opaque(name) == opaque {
		return nil
	}
	sub, err := l.dir.Sub(name)
	if err != nil {
		return err
	}
	defer sub.Close()
	if opaque {
		return l.dir.wrap("mark", name, unix.Fsetxattr(sub.fd, opaqueAttr, []byte("y"), 0))
	}
	return l.dir.wrap("unmark", name, unix.Fremovexattr(sub.fd, opaqueAttr))
}

// MarkMerged gives a folder the mark that overlayfs puts on one that it has copied up. Otherwise the
// kernel adds it at the first look, which changes the parent's time, and tar takes that for an edit.
func (l Layer) MarkMerged(name string) {
	if sub, err := l.dir.Sub(name); err == nil {
		_ = unix.Fsetxattr(sub.fd, "user.overlay.origin", nil, unix.XATTR_CREATE) // it may have one
		sub.Close()
	}
}
