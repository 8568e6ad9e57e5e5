package safefs

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// CopySparse copies a large file with its holes, or shares its blocks where it can. The copy gets its name once it is whole and flushed.
func (d *Dir) CopySparse(ctx context.Context, name string, to *Dir, newName string) error {
	in, info, err := d.OpenFile(name)
	if err != nil {
		return err
	}
	defer in.Close()
	partial := newName + ".partial"
	out, err := to.Create(partial, info.Mode.Perm())
	if err != nil {
		return err
	}
	fillErr := fill(ctx, in, out, info.Size)
	closeErr := out.Close()
	if err := cmp.Or(fillErr, closeErr); err != nil {
		return errors.Join(err, to.Remove(partial))
	}
	return to.Rename(partial, to, newName)
}

// fill gives an empty file the content of another, and flushes it.
func fill(ctx context.Context, in, out *os.File, size int64) error {
	if Clone(out, in) != nil {
		if err := out.Truncate(size); err != nil {
			return err
		}
		if err := copyData(ctx, in, out, size); err != nil {
			return err
		}
	}
	return out.Sync()
}

// copyData copies the parts of a file that are not holes.
func copyData(ctx context.Context, in, out *os.File, size int64) error {
	const step = 64 << 20
	for offset := int64(0); offset < size; {
		start, end := NextData(in, offset, size)
		_, errIn := in.Seek(start, io.SeekStart)
		_, errOut := out.Seek(start, io.SeekStart)
		if err := cmp.Or(errIn, errOut, context.Cause(ctx)); err != nil {
			return err
		}
		offset = min(end, start+step)
		if _, err := io.CopyN(out, in, offset-start); err != nil {
			return err
		}
	}
	return nil
}

// NextData gives the first stretch of a file, from an offset on, that is no hole. Both results are its size if there is none.
func NextData(file *os.File, offset, size int64) (start, end int64) {
	start, err := file.Seek(offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) || start >= size {
		return size, size
	} else if err == nil {
		end, err = file.Seek(start, unix.SEEK_HOLE)
	}
	if err != nil || end <= start { // the filesystem does not tell
		return offset, size
	}
	return start, min(end, size)
}
