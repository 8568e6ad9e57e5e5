package transfer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/wire"
)

// holdingPrefix begins the name of the folder that holds a Delivery's files.
const holdingPrefix = ".room-cp-"

var (
	errCutOff    = errors.New("the copy was cut off, so nothing has changed; run this again")
	errMalformed = errors.New("what was sent is no copy of a file or a folder, so nothing has changed; stop the room, and run this again")
)

// A Destination says where a copy goes, as the last argument of cp does.
type Destination struct {
	Name   string // in the tree
	Base   string // the source's last name, which the copy gets if Name is a folder; "." puts a folder's contents there
	Folder bool   // Name is meant as a folder, even if there is none yet
}

// A Filter says why an entry is left out with all that is below it, or returns "". It gets the name from the top of the copy.
type Filter func(name string, mode fs.FileMode) (reason string)

// A Delivery is a copy that has arrived whole, and is not yet in its place. The caller closes it.
type Delivery struct {
	Summary
	Target string // where the top of the copy goes in the tree

	tree    Tree
	holding string // the folder in which each file has its index in items for a name
	items   []item
}

type item struct {
	name     string // from the top of the copy
	mode     fs.FileMode
	replaces bool
}

// Receive reads the stream of Send. It changes nothing in the tree but the folder that holds the Delivery. filter may be nil.
func Receive(ctx context.Context, r io.Reader, tree Tree, to Destination, filter Filter) (*Delivery, error) {
	if err := refuseLinks(tree.view(), to.Name); err != nil {
		return nil, err
	}
	d := &Delivery{Summary: Summary{Skipped: []Note{}}, Target: to.Name, tree: tree}
	if info, _ := tree.view().Stat(to.Name); to.Folder || info.Mode.IsDir() {
		d.Target = path.Join(to.Name, to.Base)
	}
	nearest := "."
	for _, step := range downTo(d.Target) {
		if info, _ := tree.Top.Stat(step); info.Mode.IsDir() {
			nearest = step
		}
	}
	d.holding = path.Join(nearest, holdingPrefix+rand.Text())
	if err := tree.Top.Mkdir(d.holding, 0o700); err != nil {
		return nil, fmt.Errorf("cannot write at %s: %v; choose another place", d.Target, cause(err)) //nolint:errorlint // not a fault of the state folder
	}
	if err := d.read(ctx, r, filter); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// cause returns the system's own words for a failure, without the path of a held file.
func cause(err error) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return err
}

// What the stream has had at a name.
type kind int

const (
	unseen kind = iota
	leaf
	folder
	skippedFolder
)

func (d *Delivery) read(ctx context.Context, r io.Reader, filter Filter) error {
	seen := map[string]kind{}
	var nameBytes int
	var total int64
	for ctx.Err() == nil {
		e, err := wire.Receive[entry](r, maxEntrySize)
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return errCutOff
		case err != nil, e.End && len(seen) == 0, !e.End && !e.follows(seen):
			return errMalformed
		case e.End:
			return nil
		}
		nameBytes += len(e.Name) + len(e.Target)
		if len(seen) == MaxEntries || nameBytes > maxNameBytes || e.Size > MaxBytes-total {
			return errTooLarge()
		}
		total += e.Size

		name := string(e.Name)
		skip := seen[path.Dir(name)] == skippedFolder || d.skips(name, e.Mode, filter)
		switch {
		case !e.Mode.IsDir():
			seen[name] = leaf
		case skip:
			seen[name] = skippedFolder
		default:
			seen[name] = folder
		}
		if skip {
			_, err = io.CopyN(io.Discard, r, e.Size)
		} else {
			err = d.hold(e, r)
		}
		if errors.Is(err, io.EOF) {
			return errCutOff
		} else if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// follows reports whether an entry can come after those that have been seen: it is new, and directly in one of their folders.
func (e entry) follows(seen map[string]kind) bool {
	name := string(e.Name)
	if e.Size < 0 || e.Size > 0 && !e.Mode.IsRegular() {
		return false
	}
	if len(seen) == 0 {
		return name == "." && (e.Mode.IsRegular() || e.Mode.IsDir())
	}
	clean := name == path.Clean(name) && path.Base(name) != ".." && !strings.Contains(name, "\x00") && len(name) <= maxPath
	return clean && seen[name] == unseen && seen[path.Dir(name)] >= folder
}

// skips reports whether an entry is left out, and notes why.
func (d *Delivery) skips(name string, mode fs.FileMode, filter Filter) bool {
	var reason string
	if !mode.IsRegular() && mode.Type() != fs.ModeDir && !isLink(mode) {
		reason = reasonSpecial
	} else if filter != nil {
		reason = filter(name, mode)
	}
	if reason != "" {
		d.Skipped = append(d.Skipped, Note{name, reason})
	}
	return reason != ""
}

// hold takes one entry, with its content, into the holding folder.
func (d *Delivery) hold(e entry, content io.Reader) error {
	it := item{name: string(e.Name), mode: e.Mode}
	target := path.Join(d.Target, it.name)
	old, err := d.tree.view().Stat(target)
	if exists := err == nil; exists && old.Mode.IsDir() != e.Mode.IsDir() {
		return fmt.Errorf("%s is in the way, since only one of it and its copy is a folder; move it, or choose another place", target)
	} else if exists {
		it.replaces = !e.Mode.IsDir()
	}
	held := d.held(len(d.items))
	d.items = append(d.items, it)
	if e.Mode.IsDir() {
		return nil
	}
	d.Files++
	d.Bytes += e.Size
	if isLink(e.Mode) {
		return d.tree.Top.Symlink(string(e.Target), held)
	}
	file, err := d.tree.Top.Create(held, e.Mode.Perm()&0o755|0o600)
	if err != nil {
		return err
	}
	var disk unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &disk) == nil && disk.Blocks > 0 && uint64(e.Size) > disk.Bavail*uint64(disk.Bsize)/10*9 {
		file.Close()
		return fmt.Errorf("%s takes %s, which would fill the disk; free some space, or choose another place", target, text.Size(e.Size))
	}
	_, err = io.CopyN(file, content, e.Size)
	return errors.Join(err, file.Close())
}

func (d *Delivery) held(index int) string { return d.holding + "/" + strconv.Itoa(index) }

// Place moves the copy to its target, and makes the folders above that. Each file arrives whole, in place of any that was there.
func (d *Delivery) Place() error {
	for _, step := range downTo(path.Dir(d.Target)) {
		if err := d.tree.mkdir(step, 0o755); err != nil {
			return err
		}
	}
	for i, it := range d.items {
		var err error
		target := path.Join(d.Target, it.name)
		if it.mode.IsDir() {
			err = d.tree.mkdir(target, it.mode.Perm()&0o755|0o700)
		} else {
			err = d.tree.Top.Replace(d.held(i), target)
		}
		if err != nil {
			return fmt.Errorf("the copy stopped at %s: %v; mend that, and run this again", target, cause(err)) //nolint:errorlint // not a fault of the state folder
		}
	}
	return nil
}

// Close deletes what has not been placed.
func (d *Delivery) Close() {
	_ = d.tree.Top.RemoveAll(d.holding) // its name says what a leftover is
}

// mkdir gives the top layer a folder whose parent it has, as a mounted overlay would.
func (t Tree) mkdir(name string, perm fs.FileMode) error {
	shown, err := t.view().Stat(name)
	own, ownErr := t.Top.Stat(name)
	switch {
	case own.Mode.IsDir():
		return nil
	case err == nil && !shown.Mode.IsDir():
		return fmt.Errorf("%s is no folder; choose another place", name)
	case err == nil: // only the layer below has it
		defer t.Top.Layer().MarkMerged(name)
		return t.Top.Mkdir(name, shown.Mode.Perm()|0o700)
	case ownErr != nil:
		return t.Top.Mkdir(name, perm)
	}
	// It has been deleted, and what the layer below has in it has to stay so.
	if err := t.Top.Remove(name); err != nil {
		return err
	}
	if err := t.Top.Mkdir(name, perm); err != nil {
		return err
	}
	return t.Top.Layer().SetOpaque(name, true)
}

// Unpack receives a stream and places it.
func Unpack(ctx context.Context, r io.Reader, tree Tree, to Destination) error {
	d, err := Receive(ctx, r, tree, to, nil)
	if err != nil {
		return err
	}
	defer d.Close()
	return d.Place()
}
