package copy

import (
	"encoding/hex"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
)

// A new room need not read a file to learn its hash if git's index says that it is unchanged, and git
// converts nothing in this project. The kernel can then do the copy alone, or with reflinks not at all.

// converts matches the attributes that make git convert a file.
var converts = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\s(text|crlf|eol|ident|filter|working-tree-encoding)\b`)
})

// indexHashes are what the top repository's index says of files.
type indexHashes struct {
	entries map[string][]byte // each one's stat and hash
	written int64
}

// readIndexHashes reads the project's index. It returns no entries where their hashes would not be the files'.
func readIndexHashes(host *git.Repository, hashSize int) (v indexHashes) {
	if hashSize != 0 || !slices.Contains([]string{"", "false"}, host.Setting("core.autocrlf")) {
		return v
	}
	info, err := os.Stat(host.IndexFile)
	if err != nil {
		return v
	}
	index, _ := os.ReadFile(host.IndexFile) // then it vouches for nothing
	v = indexHashes{make(map[string][]byte, len(host.Blobs)), info.ModTime().UnixNano()}
	git.IndexEntries(index, len(content.Hash{}), func(name, entry []byte) {
		var id [2 * len(content.Hash{})]byte
		hex.Encode(id[:], entry[git.StatSize:])
		if string(id[:]) == host.Blobs[string(name)] {
			v.entries[string(name)] = entry
		}
	})
	return v
}

// hashOf gives a file's hash if the index is up to date for it. A file as new as the index could have changed again unseen.
func (v indexHashes) hashOf(name string, info safefs.Info) []byte {
	if entry := v.entries[name]; entry != nil && info.Mtime < v.written && info.Size > 0 && info.Settled() && git.SameStat(entry, info) {
		return entry[git.StatSize:]
	}
	return nil
}

// mayConvert reports whether any attribute could make a blob differ from its file.
func (s *SyncSteps) mayConvert(l *scan.Listing, host *git.Repository) bool {
	attributes := []string{
		"/etc/gitattributes",
		filepath.Join(s.Project.CommonDir, "info/attributes"),
		filepath.Join(filepath.Dir(git.DefaultExcludes()), "attributes"),
	}
	if file := host.Setting("core.attributesfile"); file != "" {
		attributes = append(attributes, git.SettingPath(s.Project.Root, file))
	}
	for name := range host.Blobs {
		if path.Base(name) != ".gitattributes" {
			continue
		}
		if _, present := l.Items[name]; !present { // git then reads the index's
			return true
		}
	}
	for name := range l.Items {
		if strings.HasSuffix(name, ".gitattributes") {
			data, err := s.Host.ReadFile(name, relpath.MaxIgnoreFile)
			if err != nil || converts().Match(data) {
				return true
			}
		}
	}
	return slices.ContainsFunc(attributes, func(file string) bool {
		return converts().MatchString(git.ReadPrefix(file, relpath.MaxIgnoreFile))
	})
}
