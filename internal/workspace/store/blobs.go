package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
)

// BlobID returns the name that the repository gives a blob with this data.
func (r Repo) BlobID(data []byte) string {
	sum := git.NewHash(r.IDSize())
	sum.Write(content.BlobHeader(int64(len(data))))
	sum.Write(data)
	return hex.EncodeToString(sum.Sum(nil))
}

// IsBlob reports whether the file at a path is a blob, as ReadsAs judges it. A file that cannot be opened counts as absent.
func (r Repo) IsBlob(dir safefs.Reader, name string, b git.Blob) bool {
	s, err := content.OpenLimited(dir, name)
	if err != nil {
		return b.Kind == content.Absent
	}
	defer s.Close()
	return r.ReadsAs(s, b)
}

// ReadsAs reports whether git could store an open file as a blob: as it is, with its line ends converted, or as a pointer of
// Git LFS.
func (r Repo) ReadsAs(s content.Source, b git.Blob) bool {
	var text bytes.Buffer
	raw := git.NewHash(r.IDSize())
	lfs := sha256.New()
	raw.Write(content.BlobHeader(s.Size))
	out := io.MultiWriter(raw, lfs)
	if s.Size <= content.MaxBaseSize {
		out = io.MultiWriter(out, &text)
	}
	if _, err := io.CopyN(out, s, s.Size); err != nil || content.KindOf(s.Mode) != b.Kind {
		return false
	}
	pointer := fmt.Sprintf(git.LFSPointerFormat, lfs.Sum(nil), s.Size)
	if hex.EncodeToString(raw.Sum(nil)) == b.ID || r.BlobID([]byte(pointer)) == b.ID {
		return true
	}
	return text.Len() > 0 && r.BlobID(bytes.ReplaceAll(text.Bytes(), []byte("\r\n"), []byte("\n"))) == b.ID
}

// StagedEntries reads an index, at the paths if any are given. An unmerged path gets an entry that equals no other.
func (r Repo) StagedEntries(ctx context.Context, file string, paths ...string) (map[string]IndexEntry, error) {
	cmd := r.Command(ctx, append([]string{"ls-files", "--stage", "-t", "-z", "--"}, paths...)...)
	cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+file)
	out, err := git.Output(cmd)
	entries := map[string]IndexEntry{}
	for record := range strings.SplitSeq(out, "\x00") {
		about, name, _ := strings.Cut(record, "\t")
		fields := strings.Fields(about)
		if len(fields) != 4 {
			continue
		}
		tag, mode, id, stage := fields[0], fields[1], fields[2], fields[3]
		if stage == "0" {
			entries[name] = IndexEntry{Blob: mode + " " + id, Sparse: tag == "S"}
		} else {
			entries[name] = IndexEntry{Blob: git.UnmergedEntry}
		}
	}
	return entries, err
}

// IndexByPath gives the entries of an index, each as "MODE ID". It gives nil for a split or sparse one, which lists only some.
func (r Repo) IndexByPath(index []byte) map[string]string {
	const modeAt = 24
	entries, whole := map[string]string{}, true
	git.IndexEntries(index, r.IDSize(), func(path, stat []byte) {
		mode := binary.BigEndian.Uint32(stat[modeAt:])
		entry := fmt.Sprintf("%o %x", mode, stat[git.StatSize:])
		_, repeated := entries[string(path)]
		usable := content.Kind(mode).IsFile() || strings.HasPrefix(entry, git.Gitlink+" ")
		if repeated || !usable {
			entry = git.UnmergedEntry
		}
		entries[string(path)] = entry
		whole = whole && len(path) > 0 && content.Kind(mode) != content.Folder
	})
	if !whole || bytes.Contains(index, []byte("\x00link\x00\x00")) {
		return nil
	}
	return entries
}
