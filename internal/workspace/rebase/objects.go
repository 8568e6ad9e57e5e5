package rebase

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/agent-room/room/internal/statefile"
)

// A Repository is a bare repository that nothing else is using.
type Repository struct {
	Dir      string
	HashSize int
	// Git runs git there. It gives the output less a final newline, also when git fails.
	Git func(ctx context.Context, input string, args ...string) (string, error)
}

// A Commit is what a rewritten commit keeps of its original. That leaves out signatures, which would no longer hold.
type Commit struct {
	ID, Tree          string
	Parents           []string
	Author, Committer string // "NAME <ADDRESS> SECONDS ZONE"
	Encoding          string
	Message           string
}

// Subject is the first line of the message.
func (c Commit) Subject() string {
	line, _, _ := strings.Cut(c.Message, "\n")
	return line
}

// SplitIdent takes a commit's Author or Committer apart.
func SplitIdent(ident string) (name, address, date string) {
	name, rest, _ := strings.Cut(ident, "<")
	address, date, _ = strings.Cut(rest, ">")
	return strings.TrimSpace(name), address, strings.TrimSpace(date)
}

func parseCommit(id, text string) Commit {
	c := Commit{ID: id}
	headers, message, _ := strings.Cut(text, "\n\n")
	c.Message = message
	for line := range strings.SplitSeq(headers, "\n") {
		switch key, value, _ := strings.Cut(line, " "); {
		case key == "tree":
			c.Tree = cmp.Or(c.Tree, value)
		case key == "parent" && c.Author == "": // git reads no later one either
			c.Parents = append(c.Parents, value)
		case key == "author":
			c.Author = cmp.Or(c.Author, value)
		case key == "committer":
			c.Committer = cmp.Or(c.Committer, value)
		case key == "encoding":
			c.Encoding = value
		}
	}
	return c
}

func (c Commit) text() string {
	text := "tree " + c.Tree + "\n"
	for _, parent := range c.Parents {
		text += "parent " + parent + "\n"
	}
	text += "author " + c.Author + "\ncommitter " + c.Committer + "\n"
	if c.Encoding != "" {
		text += "encoding " + c.Encoding + "\n"
	}
	return text + "\n" + c.Message
}

// committed is the time of a commit, in seconds.
func (c Commit) committed() int64 {
	_, _, date := SplitIdent(c.Committer)
	seconds, _, _ := strings.Cut(date, " ")
	n, _ := strconv.ParseInt(seconds, 10, 64) // git takes a bad one for 0 too
	return n
}

// notBefore gives a commit the time of its parent if it is older, since git's walks expect that order.
func (c Commit) notBefore(parent Commit) Commit {
	if c.committed() < parent.committed() {
		name, address, date := SplitIdent(c.Committer)
		_, zone, _ := strings.Cut(date, " ")
		c.Committer = fmt.Sprintf("%s <%s> %d %s", name, address, parent.committed(), zone)
	}
	return c
}

// readCommits leaves out those that the repository does not have.
func (r Repository) readCommits(ctx context.Context, ids []string) (map[string]Commit, error) {
	out, err := r.Git(ctx, strings.Join(ids, "\n")+"\n", "cat-file", "--batch")
	commits := map[string]Commit{}
	for out != "" && err == nil {
		var header, id, objectType string
		var size int
		header, out, _ = strings.Cut(out, "\n")
		if n, _ := fmt.Sscan(header, &id, &objectType, &size); n < 3 || size > len(out) {
			continue
		}
		if objectType == "commit" {
			commits[id] = parseCommit(id, out[:size])
		}
		out = strings.TrimPrefix(out[size:], "\n")
	}
	return commits, err
}

// Store writes a loose object, and gives its name. It spares a process for each.
func (r Repository) Store(objectType string, data []byte) (string, error) {
	object := append(fmt.Appendf(nil, "%s %d\x00", objectType, len(data)), data...)
	sum := sha1.New()
	if r.HashSize == sha256.Size {
		sum = sha256.New()
	}
	sum.Write(object)
	id := hex.EncodeToString(sum.Sum(nil))

	var packed bytes.Buffer
	z, _ := zlib.NewWriterLevel(&packed, zlib.BestSpeed) // the level is valid
	_, _ = z.Write(object)                               // to memory
	z.Close()
	file := filepath.Join(r.Dir, "objects", id[:2], id[2:])
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return "", err
	}
	return id, statefile.WriteCache(file, packed.Bytes(), 0o600)
}

// StoreCommit writes a commit, and gives its name.
func (r Repository) StoreCommit(c Commit) (string, error) { return r.Store("commit", []byte(c.text())) }

// TreeOf gives the tree of a commit.
func (r Repository) TreeOf(ctx context.Context, commit string) (string, error) {
	return r.Git(ctx, "", "rev-parse", "--verify", commit+"^{tree}")
}

// StoreTree commits a tree in nobody's name, for git's commands that take only commits.
func (r Repository) StoreTree(tree, message string, parents ...string) (string, error) {
	const nobody = "room <> 0 +0000"
	return r.StoreCommit(Commit{Tree: tree, Parents: parents, Author: nobody, Committer: nobody, Message: message})
}

// Entries lists the files of a tree or commit, each as "MODE ID".
func (r Repository) Entries(ctx context.Context, tree string) (map[string]string, error) {
	out, err := r.Git(ctx, "", "ls-tree", "-r", "-z", tree)
	entries := map[string]string{}
	for record := range strings.SplitSeq(out, "\x00") {
		about, name, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(about); len(fields) == 3 {
			entries[name] = fields[0] + " " + fields[2]
		}
	}
	return entries, err
}

// IndexInfo is the input with which git update-index -z --index-info gives paths other entries. An empty one removes its path.
func (r Repository) IndexInfo(entries map[string]string) string {
	var removals, additions strings.Builder
	for name, entry := range entries {
		if entry == "" {
			removals.WriteString("0 " + strings.Repeat("00", r.HashSize) + "\t" + name + "\x00")
		} else {
			additions.WriteString(entry + "\t" + name + "\x00")
		}
	}
	return removals.String() + additions.String()
}

// EditTree gives a tree like another, with other entries at some paths.
func (r Repository) EditTree(ctx context.Context, tree string, entries map[string]string) (string, error) {
	os.Remove(filepath.Join(r.Dir, "index.lock")) // of a git that was killed
	os.Remove(filepath.Join(r.Dir, "index"))
	if _, err := r.Git(ctx, "", "read-tree", tree); err != nil {
		return "", err
	}
	if _, err := r.Git(ctx, r.IndexInfo(entries), "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	return r.Git(ctx, "", "write-tree", "--missing-ok")
}
