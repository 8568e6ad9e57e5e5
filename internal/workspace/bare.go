package workspace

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

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/rebase"
)

// A bare is a repository of our own, in which git sees no attributes, settings or files of anyone else's.
type bare struct{ dir string }

// makeBare writes or rewrites a repository that borrows the objects in a folder, if one is given.
func makeBare(dir string, hashSize int, borrowed string) (bare, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return bare{}, err
	}
	repo, err := safefs.Open(dir)
	if err != nil {
		return bare{}, err
	}
	defer repo.Close()
	config := "[core]\n\tbare = true\n"
	if hashSize == sha256.Size {
		config += "\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n"
	}
	if borrowed != "" {
		borrowed = quotePath(borrowed) + "\n"
	}
	return bare{dir}, errors.Join(
		repo.WriteFile("HEAD", []byte(symbolic+"refs/heads/none\n")), repo.WriteFile("config", []byte(config)),
		repo.MkdirAll("refs"), repo.MkdirAll("objects/pack"), repo.WriteFile("objects/info/alternates", []byte(borrowed)),
	)
}

// openBare gives a repository in the state that has the project's objects.
func (w *Workspace) openBare(name string, hashSize int) (bare, error) {
	_ = w.markUnflushed(copiesMark) // a full disk takes no objects either, and must not stop a review
	return makeBare(w.path(historyDir+"/"+name), hashSize, w.path(objectsDir))
}

func (b bare) git(ctx context.Context, args ...string) *gitCmd {
	cmd := newGit(ctx, append([]string{"-c", "core.quotePath=false", "-c", "pack.compression=1", "--literal-pathspecs"}, args...)...)
	cmd.Dir = b.dir
	cmd.Env = slices.DeleteFunc(cmd.Env, func(variable string) bool { return !strings.HasPrefix(variable, "PATH=") })
	cmd.Env = append(cmd.Env, "GIT_DIR="+b.dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1")
	return cmd
}

// walk runs rev-list or log over what the tips reach and the known commits do not. A known one may be missing.
func (b bare) walk(ctx context.Context, tips, known []string, args ...string) (string, error) {
	cmd := b.git(ctx, append(args, "--ignore-missing", "--stdin")...)
	cmd.Stdin = revisions(tips, known)
	return gitOutput(cmd)
}

func revisions(tips, known []string) io.Reader {
	list := strings.Join(tips, "\n") + "\n"
	if len(known) > 0 {
		list += "^" + strings.Join(known, "\n^") + "\n"
	}
	return strings.NewReader(list)
}

// reaches reports whether commit is in the history of any of the tips.
func (b bare) reaches(ctx context.Context, commit string, tips ...string) bool {
	out, err := b.walk(ctx, []string{commit}, tips, "rev-list", "-n1")
	return err == nil && out == "" && b.has(ctx, commit)
}

func (b bare) has(ctx context.Context, id string) bool {
	return b.git(ctx, "cat-file", "-e", id).Run() == nil
}

// objects gives the repository as package rebase takes it. It holds objects of r's.
func (b bare) objects(r repo) rebase.Repository {
	return rebase.Repository{Dir: b.dir, HashSize: r.hashSize(), Git: func(ctx context.Context, input string, args ...string) (string, error) {
		cmd := b.git(ctx, args...)
		cmd.Stdin = strings.NewReader(input)
		return gitOutput(cmd)
	}}
}

// A treeChange is one path's entries in two trees, each "MODE ID" or "".
type treeChange struct{ Path, Old, New string }

// parseRaw reads git's --raw -z format, without renames.
func parseRaw(out string) (changes []treeChange) {
	entry := func(mode, id string) string {
		if mode == "000000" {
			return ""
		}
		return mode + " " + id
	}
	for fields := strings.Split(out, "\x00"); len(fields) > 1; fields = fields[1:] {
		if about := strings.Fields(strings.TrimLeft(fields[0], "\n:")); len(about) == 5 {
			changes = append(changes, treeChange{fields[1], entry(about[0], about[2]), entry(about[1], about[3])})
			fields = fields[1:]
		}
	}
	return changes
}

// A blob is a file in a commit.
type blob struct {
	kind kind
	id   string
}

func parseBlob(treeEntry string) blob {
	mode, id, _ := strings.Cut(treeEntry, " ")
	k, _ := strconv.ParseUint(mode, 8, 32) // "" is absent
	return blob{kind(k), id}
}

// compare lists how the trees of two commits differ, at the paths if any are given. Either commit may be "".
func (b bare) compare(ctx context.Context, from, to string, paths ...string) ([]treeChange, error) {
	var empty string
	var err error
	if from == "" || to == "" {
		empty, err = gitOutput(b.git(ctx, "hash-object", "-t", "tree", "--stdin"))
	}
	args := []string{"diff-tree", "-r", "-z", "--raw", "--no-renames", "--no-abbrev", cmp.Or(from, empty), cmp.Or(to, empty), "--"}
	out, diffErr := gitOutput(b.git(ctx, append(args, paths...)...))
	return parseRaw(out), cmp.Or(err, diffErr)
}

// blobs calls f for each of the objects that is a blob here.
func (b bare) blobs(ctx context.Context, ids []string, f func(id string, size int64, data io.Reader) error) error {
	if len(ids) == 0 {
		return nil
	}
	cmd := b.git(ctx, "cat-file", "--batch")
	cmd.Stdin = strings.NewReader(strings.Join(ids, "\n") + "\n")
	return readGit(cmd, func(out *bufio.Reader) error {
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

// quotePath writes a path in git's C style, so that no name can end its line and start a command.
func quotePath(name string) string {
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
