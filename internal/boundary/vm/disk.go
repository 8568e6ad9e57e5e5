package vm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/remote"
	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/image"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/text"
)

func findFormatter(request boundary.Request) (string, error) {
	for _, file := range []string{"/usr/sbin/mke2fs", "/sbin/mke2fs"} { // These folders are seldom on a user's PATH.
		if _, err := exec.LookPath(file); err == nil {
			return file, nil
		}
	}
	return engine.Find(request, "mke2fs", "a machine's disk needs it, so install e2fsprogs")
}

// format puts an empty filesystem in a new sparse file. Only a disk that lasts needs a journal.
func (p *machinePlan) format(file string, journal bool) error {
	program, err := findFormatter(p.Request)
	if err != nil {
		return err
	}
	features := "^resize_inode,^metadata_csum,^metadata_csum_seed,uninit_bg,sparse_super2"
	if !journal {
		features += ",^has_journal"
	}
	cmd := exec.Command(program, "-q", "-F", "-t", "ext4", "-b", "4096", "-m", "0", "-O", features,
		"-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0", file, fmt.Sprint(p.diskSize()>>10, "k"))
	cmd.Env = []string{}
	if out, err := cmd.CombinedOutput(); err != nil {
		return failure.FromOutput(fmt.Errorf("making the machine's disk: %s (%w); free some space, or give a smaller --disk", text.Line(strings.Join(strings.Fields(string(out)), " ")), err), string(out))
	}
	return nil
}

func (p *machinePlan) diskSize() int64 { return cmp.Or(p.Disk, remote.DefaultDisk) &^ (1<<20 - 1) }

func (p *machinePlan) lastingDisk() string { return filepath.Join(p.Lasting, boundary.LastingDisk) }

// findImage returns the image to boot. For a lasting disk that is the image which it was made over, since its changes mean
// nothing over another.
func (p *machinePlan) findImage() (*image.Image, error) {
	disk, err := os.Stat(p.lastingDisk())
	if p.Lasting == "" || errors.Is(err, fs.ErrNotExist) {
		return p.store().Bootable(p.Image)
	} else if err != nil {
		return nil, err
	}
	const fix = "drop the flag, or drop the disk with room reset"
	kept, err := image.Kept(p.Lasting)
	switch {
	case errors.Is(err, statefile.ErrNewer):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("the image under the machine's disk: %w; go back with room restore, or drop the disk with room reset", err)
	case p.Image != kept.Name && p.Image != image.Usual(p.Desktop):
		return nil, fmt.Errorf("the machine's disk was made with --image %s; %s", kept.Name, fix)
	case p.Disk != 0 && p.diskSize() != disk.Size():
		return nil, fmt.Errorf("the machine's disk was made with --disk %s; %s", text.Size(disk.Size()), fix)
	}
	p.Disk = disk.Size()
	return kept, nil
}

// keepMachine makes the lasting disk, if one is wanted and there is none. The disk is named last, so its presence marks the
// folder as complete.
func (p *machinePlan) keepMachine() error {
	dir := p.Lasting
	if _, err := os.Stat(p.lastingDisk()); dir == "" || err == nil {
		return nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := p.image.Keep(dir); err != nil {
		return err
	}
	partial := p.lastingDisk() + ".partial"
	if err := p.format(partial, true); err != nil {
		return err
	}
	return os.Rename(partial, p.lastingDisk())
}
