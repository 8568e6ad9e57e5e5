package safefs

import "golang.org/x/sys/unix"

// CopyUp has an overlay take name into its upper layer, by setting its access time to what it is.
func (d *Dir) CopyUp(name string) error {
	return d.at("copy up", name, func(dir int, base string) error {
		var st unix.Stat_t
		if err := unix.Fstatat(dir, base, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
		return unix.UtimesNanoAt(dir, base, []unix.Timespec{st.Atim, {Nsec: keepTime}}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// Links counts the links to name.
func (d *Dir) Links(name string) (links uint64, err error) {
	err = d.at("stat", name, func(dir int, base string) error {
		e := describe(dir, base)
		links = e.Links
		return e.Err
	})
	return links, err
}

// Peek is a quicker Stat that follows links among name's parents. Its answer is fit only to be compared with an earlier one of Stat's.
func (d *Dir) Peek(name string) (Info, error) { return StatAt(d.fd, name) }
