package git

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
)

// A Bare is a repository of our own, in which git sees no attributes, settings or files of anyone else's.
type Bare struct {
	Dir      string
	writable hostpath.Writable
}

// Bare returns the repository in dir, whose git is found as the project's is.
func (p Project) Bare(dir string) Bare { return Bare{dir, p.Writable} }

// MakeBare writes or rewrites a repository that borrows the objects in a folder, if one is given.
func (p Project) MakeBare(dir string, hashSize int, borrowed string) (Bare, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return Bare{}, err
	}
	repo, err := safefs.Open(dir)
	if err != nil {
		return Bare{}, err
	}
	defer repo.Close()
	config := "[core]\n\tbare = true\n"
	if hashSize == sha256.Size {
		config += "\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n"
	}
	if borrowed != "" {
		borrowed = QuotePath(borrowed) + "\n"
	}
	return p.Bare(dir), errors.Join(
		repo.WriteFile("HEAD", []byte(SymbolicPrefix+"refs/heads/none\n")), repo.WriteFile("config", []byte(config)),
		repo.MkdirAll("refs"), repo.MkdirAll("objects/pack"), repo.WriteFile("objects/info/alternates", []byte(borrowed)),
	)
}

func (b Bare) Git(ctx context.Context, args ...string) *Cmd {
	cmd := newCmd(ctx, b.writable, append([]string{"-c", "core.quotePath=false", "-c", "pack.compression=1", "--literal-pathspecs"}, args...)...)
	cmd.Dir = b.Dir
	cmd.Env = slices.DeleteFunc(cmd.Env, func(variable string) bool { return !strings.HasPrefix(variable, "PATH=") })
	cmd.Env = append(cmd.Env, "GIT_DIR="+b.Dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1")
	return cmd
}

// Walk runs rev-list or log over what the tips reach and the known commits do not. A known one may be missing.
func (b Bare) Walk(ctx context.Context, tips, known []string, args ...string) (string, error) {
	cmd := b.Git(ctx, append(args, "--ignore-missing", "--stdin")...)
	cmd.Stdin = Revisions(tips, known)
	return Output(cmd)
}

func Revisions(tips, known []string) io.Reader {
	list := strings.Join(tips, "\n") + "\n"
	if len(known) > 0 {
		list += "^" + strings.Join(known, "\n^") + "\n"
	}
	return strings.NewReader(list)
}

// Reaches reports whether commit is in the history of any of the tips.
func (b Bare) Reaches(ctx context.Context, commit string, tips ...string) bool {
	out, err := b.Walk(ctx, []string{commit}, tips, "rev-list", "-n1")
	return err == nil && out == "" && b.HasObject(ctx, commit)
}

func (b Bare) HasObject(ctx context.Context, id string) bool {
	return b.Git(ctx, "cat-file", "-e", id).Run() == nil
}

// A TreeChange is one path's entries in two trees, each "MODE ID" or "".
type TreeChange struct{ Path, Old, New string }

// ParseRaw reads git's --raw -z format, without renames.
func ParseRaw(out string) (changes []TreeChange) {
	entry := func(mode, id string) string {
		if mode == "000000" {
			return ""
		}
		return mode + " " + id
	}
	for fields := strings.Split(out, "\x00"); len(fields) > 1; fields = fields[1:] {
		if about := strings.Fields(strings.TrimLeft(fields[0], "\n:")); len(about) == 5 {
			changes = append(changes, TreeChange{fields[1], entry(about[0], about[2]), entry(about[1], about[3])})
			fields = fields[1:]
		}
	}
	return changes
}

// A Blob is a file in a commit.
type Blob struct {
	Kind content.Kind
	Id   string
}

func ParseBlob(treeEntry string) Blob {
	mode, id, _ := strings.Cut(treeEntry, " ")
	k, _ := strconv.ParseUint(mode, 8, 32) // "" is absent
	return Blob{content.Kind(k), id}
}

// Compare lists how the trees of two commits differ, at the paths if any are given. Either commit may be "".
func (b Bare) Compare(ctx context.Context, from, to string, paths ...string) ([]TreeChange, error) {
	var empty string
	var err error
	if from == "" || to == "" {
		empty, err = Output(b.Git(ctx, "hash-object", "-t", "tree", "--stdin"))
	}
	args := []string{"diff-tree", "-r", "-z", "--raw", "--no-renames", "--no-abbrev", cmp.Or(from, empty), cmp.Or(to, empty), "--"}
	out, diffErr := Output(b.Git(ctx, append(args, paths...)...))
	return ParseRaw(out), cmp.Or(err, diffErr)
}

// Blobs calls f for each of the objects that is a blob here.
func (b Bare) Blobs(ctx context.Context, ids []string, f func(id string, size int64, data io.Reader) error) error {
	if len(ids) == 0 {
		return nil
	}
	cmd := b.Git(ctx, "cat-file", "--batch")
	cmd.Stdin = strings.NewReader(strings.Join(ids, "\n") + "\n")
	return Stream(cmd, func(out *bufio.Reader) error {
		for _, id := range ids {
			header, err := out.ReadString('\n')
			if err != nil {
				return err
			}
			var name, objectType string
			var size int64
			if n, _ := fmt.Sscan(header, &name, &objectType, &size); n < 3 {
				continue
			}
			data := io.LimitReader(out, size)
			if objectType == "blob" {
				err = f(id, size, data)
			}
			if _, rest := io.Copy(io.Discard, io.MultiReader(data, io.LimitReader(out, 1))); err != nil || rest != nil {
				return errors.Join(err, rest)
			}
		}
		return nil
	})
}

// QuotePath writes a path in git's C style, so that no name can end its line and start a command.
func QuotePath(name string) string {
	var b strings.Builder
	for _, c := range []byte(name) {
		if c < ' ' || c == '"' || c == '\\' || c >= 0x7f {
			fmt.Fprintf(&b, `\%03o`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return `"` + b.String() + `"`
}
