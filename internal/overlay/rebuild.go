// Package overlay makes up for what overlayfs lacks when an ordinary user mounts it.
//
// Such a mount refuses, with EXDEV, to rename a folder that one of its lower layers has. MakeMovable rebuilds
// the folder in the upper layer, through the mount, after which it can be renamed like any other.
package overlay

import (
	"errors"
	"io/fs"
	"path"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/safefs"
)

// While a folder is being rebuilt, the top of the mount has a workshop, which is all that Recover needs.
const (
	workshop = ".room-rebuild"
	subject  = workshop + "/subject" // a link, whose text names the folder
	twin     = workshop + "/twin"    // the new folder, into which its entries are moving
)

// copiers is how many files are copied up at once. The kernel flushes each, and flushes that wait together cost as one.
const copiers = 6

// MakeMovable rebuilds a folder below root, which is the top of an overlay, if the overlay would refuse to rename it.
// Its files keep their contents, permissions and times. Calls for one mount must not overlap.
func MakeMovable(root *safefs.Dir, name string) (err error) {
	if merged, err := mayBeMerged(root, name); !merged {
		return err
	}
	// One that is there is not ours. To obey it would write for a sandbox inside the room where that cannot write.
	if _, err := root.Stat(workshop); err == nil {
		return &fs.PathError{Op: "mkdir", Path: workshop, Err: fs.ErrExist}
	}
	if err := root.Mkdir(workshop, 0o700); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeWorkshop(root)) }()
	folders, files, err := survey(root, name)
	if err != nil {
		return err
	}
	// The slow part comes first, and leaves everything in its place.
	var group errgroup.Group
	group.SetLimit(copiers)
	for _, file := range files {
		group.Go(func() error { return ignoreAbsent(root.Layer().CopyUp(file)) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, folder := range folders {
		if err := rebuild(root, folder); err != nil {
			return err
		}
	}
	return nil
}

// mayBeMerged is a quick test. An overlay gives a merged folder one link, as btrfs does every folder.
func mayBeMerged(root *safefs.Dir, name string) (bool, error) {
	if err := root.Layer().CopyUp(name); err != nil {
		return false, err
	}
	links, err := root.Links(name)
	return links == 1, err
}

// stuck asks the overlay itself whether it refuses to move a folder, by a rename that cannot succeed: onto a folder that is not empty.
func stuck(root *safefs.Dir, name string) (bool, error) {
	if err := setSubject(root, name); err != nil {
		return false, err
	}
	err := root.WhileWritable(name, func() error {
		return root.WhileWritable(path.Dir(name), func() error { return root.Rename(name, root, workshop) })
	})
	if errors.Is(err, unix.ENOTEMPTY) {
		return false, nil
	} else if errors.Is(err, unix.EXDEV) {
		return true, nil
	}
	return false, err
}

// survey lists the folders at and below top that cannot be moved, each after those inside it, and the files in them.
func survey(root *safefs.Dir, top string) (folders, files []string, err error) {
	if isStuck, err := stuck(root, top); !isStuck {
		return nil, nil, err
	}
	entries, err := root.Glance(top)
	if err != nil {
		return nil, nil, err
	}
	for _, e := range entries {
		name := top + "/" + e.Name
		if !e.Mode.IsDir() {
			files = append(files, name)
			continue
		}
		innerFolders, innerFiles, err := survey(root, name)
		if err != nil {
			return nil, nil, err
		}
		folders = append(folders, innerFolders...)
		files = append(files, innerFiles...)
	}
	return append(folders, top), files, nil
}

// rebuild replaces a folder, all of whose entries can be moved, by a new one that has them.
func rebuild(root *safefs.Dir, name string) error {
	info, err := root.Stat(name)
	if err != nil {
		return err
	}
	if err := errors.Join(setSubject(root, name), root.Mkdir(twin, 0o700), root.Chmod(name, info.Mode|0o700)); err != nil {
		return err
	}
	const attempts = 5 // another process may be adding to it
	for range attempts {
		if err = moveEntries(root, name); err == nil {
			err = root.WhileWritable(path.Dir(name), func() error { return root.Rename(twin, root, name) })
		}
		if !errors.Is(err, unix.ENOTEMPTY) {
			break
		}
	}
	if err != nil {
		return errors.Join(err, putBack(root, name), root.Chmod(name, info.Mode))
	}
	return errors.Join(root.Chmod(name, info.Mode), root.SetMtime(name, time.Unix(0, info.Mtime)))
}

func moveEntries(root *safefs.Dir, folder string) error {
	entries, err := root.Glance(folder)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if err := move(root, folder+"/"+e.Name, twin+"/"+e.Name); ignoreAbsent(err) != nil {
			return err
		}
	}
	return nil
}

// move is a rename that also takes a read-only folder to another parent.
func move(root *safefs.Dir, from, to string) error {
	err := root.Rename(from, root, to)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	info, statErr := root.Stat(from)
	if statErr != nil || !info.Mode.IsDir() || root.Chmod(from, info.Mode|0o200) != nil {
		return err
	}
	if err := root.Rename(from, root, to); err != nil {
		return errors.Join(err, root.Chmod(from, info.Mode))
	}
	return root.Chmod(to, info.Mode)
}

func setSubject(root *safefs.Dir, name string) error {
	if err := ignoreAbsent(root.Remove(subject)); err != nil {
		return err
	}
	return root.Symlink(name, subject)
}

// Recover takes back the step of a MakeMovable that was cut short. Root is the upper layer, which must not be mounted.
// The room can write the record, so it counts only for a folder that can have needed rebuilding: one that lower has.
func Recover(root, lower *safefs.Dir) error {
	if info, err := root.Stat(workshop); err != nil || !info.Mode.IsDir() {
		return ignoreAbsent(err)
	}
	if name, err := root.Readlink(subject); err == nil && fs.ValidPath(name) {
		if below, err := lower.Stat(name); err != nil || !below.Mode.IsDir() {
			return &fs.PathError{Op: "recover", Path: name, Err: fs.ErrInvalid}
		}
		if err := putBack(root, name); err != nil {
			return err
		}
	}
	return closeWorkshop(root)
}

// closeWorkshop removes the workshop, unless the twin still has entries for Recover to put back.
func closeWorkshop(root *safefs.Dir) error {
	if err := ignoreAbsent(root.RemoveDir(twin)); err != nil {
		return err
	}
	if err := ignoreAbsent(root.Remove(subject)); err != nil {
		return err
	}
	return root.RemoveDir(workshop)
}

// putBack returns the twin's entries to the folder that they came from.
func putBack(root *safefs.Dir, folder string) error {
	entries, err := root.Glance(twin)
	if err != nil || len(entries) == 0 {
		return ignoreAbsent(err)
	}
	if err := root.MkdirAll(folder); err != nil {
		return err
	}
	for _, e := range entries {
		from, to := twin+"/"+e.Name, folder+"/"+e.Name
		switch there, statErr := root.Stat(to); {
		case statErr != nil:
		case there.Whiteout() && e.Mode.IsDir(): // in the upper layer, where the folder must go on hiding the lower one
			err = errors.Join(root.WhileWritable(from, func() error { return root.Layer().SetOpaque(from, true) }), root.Remove(to))
		case !there.Whiteout(): // it has been made since, as if over the one that moved
			err = root.RemoveAll(from)
		}
		if err == nil {
			err = ignoreAbsent(move(root, from, to))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func ignoreAbsent(err error) error {
	if safefs.Absent(err) {
		return nil
	}
	return err
}
