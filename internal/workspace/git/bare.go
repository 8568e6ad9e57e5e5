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
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// A Bare is a repository of our own, in which git sees no attributes, settings or files of anyone else's.
type Bare struct {
	Dir      string
	writable hostpath.Writable
}

// Bare returns the repository in dir, whose git is found as the project's is.
func (p Project) Bare(dir string) Bare { return Bare{dir, p.Writable} }

// MakeBare writes or rewrites a repository in dir. If borrowed names a folder of objects, it becomes the alternate.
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
		repo.WriteFile("HEAD", []byte(SymbolicPrefix+"refs/heads/none\n")),
		repo.WriteFile("config", []byte(config)),
		repo.MkdirAll("refs"),
		repo.MkdirAll("objects/pack"),
		repo.WriteFile("objects/info/alternates", []byte(borrowed)),
	)
}

// Git prepares host git in the repository, with nothing of the environment but PATH.
func (b Bare) Git(ctx context.Context, args ...string) *Cmd {
	options := []string{"-c", "core.quotePath=false", "-c", "pack.compression=1", "--literal-pathspecs"}
	cmd := newCmd(ctx, b.writable, append(options, args...)...)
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

// Revisions returns the input for git's --stdin that selects what the tips reach and the known commits do not.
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

// HasObject reports whether the repository has or borrows an object.
func (b Bare) HasObject(ctx context.Context, id string) bool {
	return b.Git(ctx, "cat-file", "-e", id).Run() == nil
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
	return stream(cmd, func(out *bufio.Reader) error {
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
