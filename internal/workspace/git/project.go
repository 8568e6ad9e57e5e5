package git

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/relpath"
)

// A Project is the folder that a room gets a copy of.
type Project struct {
	Root string
	// Both are empty outside git. They differ in a linked worktree.
	GitDir, CommonDir string
	Foreign           bool // it is only mounted, and a room may have written its settings

	// Writable is where git, and the programs that it runs, are not looked for. With the zero value no git runs at all.
	Writable hostpath.Writable
}

// FindProject gives the git work tree around dir, or else dir. Both paths must be absolute and free of
// links. It looks at files rather than run git, because it is on the path of every start. It takes
// notice of git only in the folders that trusted allows.
func FindProject(dir, home string, trusted func(dir string) bool) (Project, error) {
	const fix = "cd into a project, or name one with -C DIR"
	switch {
	case dir == "/":
		return Project{}, fmt.Errorf("/ cannot be a project: the room would get the whole machine; %s", fix)
	case dir == home:
		return Project{}, fmt.Errorf("%s is your home folder, which cannot be a project: the room would get your keys and all your files; %s", dir, fix)
	case hostpath.Within(home, dir):
		return Project{}, fmt.Errorf("%s contains your home folder, so it cannot be a project: the room would get your keys and all your files; %s", dir, fix)
	case !utf8.ValidString(dir):
		return Project{}, fmt.Errorf("the path %q is not UTF-8; rename the folder", dir)
	}
	if d, err := safefs.Open(dir); err == nil {
		defer d.Close()
		if IsRepositoryDir(d, ".") && trusted(dir) {
			return Project{}, fmt.Errorf("%s is a git folder and has no files to work on; cd into a work tree, or name one with -C DIR", dir)
		}
	}
	// A repository of dotfiles does not make the home folder everyone's project.
	for root := dir; root != "/" && !hostpath.Within(home, root); root = filepath.Dir(root) {
		if p := ProjectAt(root); p.GitDir != "" && trusted(root) {
			return p, nil
		}
	}
	return Project{Root: dir}, nil
}

// At returns the project whose top is root, for the same command as p is. Its git can run, with the same Writable.
func (p Project) At(root string) Project {
	other := ProjectAt(root)
	other.Writable = p.Writable
	return other
}

// ProjectAt returns the project whose top is root. It runs no git until it is given a Writable.
func ProjectAt(root string) Project {
	gitDir := ReadPointer(root, ".git", "gitdir: ")
	if gitDir == "" {
		gitDir, _ = filepath.EvalSymlinks(filepath.Join(root, ".git"))
	}
	if _, err := os.Stat(filepath.Join(gitDir, "HEAD")); gitDir == "" || err != nil {
		return Project{Root: root}
	}
	p := Project{Root: root, GitDir: gitDir, CommonDir: ReadPointer(gitDir, "commondir", "")}
	if p.CommonDir == "" {
		p.CommonDir = gitDir
	}
	return p
}

// IsRepository reports whether the project is a git work tree.
func (p Project) IsRepository() bool { return p.GitDir != "" }

func IsRepositoryDir(root safefs.Reader, name string) bool {
	for _, part := range []string{"HEAD", "objects", "refs"} {
		if _, err := root.Stat(filepath.Join(name, part)); err != nil {
			return false
		}
	}
	return true
}

// ReadPointer reads one of git's files that name a folder, or gives "".
func ReadPointer(dir, name, prefix string) string {
	data := ReadPrefix(filepath.Join(dir, name), relpath.MaxPath)
	target, ok := strings.CutPrefix(strings.TrimRight(data, "\r\n"), prefix)
	if data == "" || !ok {
		return ""
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(dir, target)
	}
	target, _ = filepath.EvalSymlinks(target)
	return target
}

// ReadPrefix gives the start of a regular file, or nothing. It does not wait on a FIFO.
func ReadPrefix(file string, limit int64) string {
	f, err := os.OpenFile(file, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	data, _ := io.ReadAll(io.LimitReader(f, limit))
	return string(data)
}

// StagingPrefix starts the name of a file that apply has yet to put in place.
const StagingPrefix = ".room-apply-"

// Reserved reports whether a path never passes between project and room, in either direction: git's
// own folders under every spelling that some filesystem takes for .git, and apply's temporary files.
func (p Project) Reserved(rel string) bool {
	name := rel[strings.LastIndexByte(rel, '/')+1:]
	if IsDotGit(name, ".git", "git~1") || strings.HasPrefix(name, StagingPrefix) {
		return true
	}
	for _, dir := range []string{p.GitDir, p.CommonDir} {
		if inside, ok := strings.CutPrefix(dir, p.Root); ok && len(inside) > 1 && inside[0] == '/' && strings.EqualFold(inside[1:], rel) {
			return true
		}
	}
	return false
}

// InReserved reports whether a path or a folder above it is reserved.
func (p Project) InReserved(name string) bool {
	for ; name != "."; name = relpath.Parent(name) {
		if p.Reserved(name) {
			return true
		}
	}
	return false
}

func IsDotGit(name, long, short string) bool {
	if name == "" || name[0] != '.' && name[0]|0x20 != 'g' && name[0] < utf8.RuneSelf && strings.IndexByte(name, '\\') < 0 {
		return false
	}
	// NTFS splits at backslashes and drops streams and trailing dots; HFS+ drops invisible characters.
	for part := range strings.SplitSeq(name, `\`) {
		part, _, _ = strings.Cut(part, ":")
		part = strings.TrimRight(strings.Map(func(r rune) rune {
			if r >= 0x200c && r <= 0x200f || r >= 0x202a && r <= 0x202e || r >= 0x206a && r <= 0x206f || r == 0xfeff {
				return -1
			}
			return r
		}, part), ". ")
		if strings.EqualFold(part, long) || strings.EqualFold(part, short) {
			return true
		}
	}
	return false
}
