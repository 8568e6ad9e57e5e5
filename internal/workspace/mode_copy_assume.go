package workspace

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
)

// A new room need not read a file to learn its hash if git's index says that it is unchanged, and git
// converts nothing in this project. The kernel can then do the copy alone, or with reflinks not at all.

var converts = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\s(text|crlf|eol|ident|filter|working-tree-encoding)\b`)
})

// vouchers are what the top repository's index says of files.
type vouchers struct {
	entries map[string][]byte // each one's stat and hash
	written int64
}

func (s *copySync) readVouchers(host *repository) (v vouchers) {
	if s.Git.HashSize != 0 || !slices.Contains([]string{"", "false"}, host.get("core.autocrlf")) {
		return v
	}
	info, err := os.Stat(host.indexFile)
	if err != nil {
		return v
	}
	index, _ := os.ReadFile(host.indexFile) // then it vouches for nothing
	v = vouchers{make(map[string][]byte, len(host.blobs)), info.ModTime().UnixNano()}
	indexEntries(index, len(hash{}), func(name, entry []byte) {
		var id [2 * len(hash{})]byte
		if hex.Encode(id[:], entry[statSize:]); string(id[:]) == host.blobs[string(name)] {
			v.entries[string(name)] = entry
		}
	})
	return v
}

// hashOf gives a file's hash if the index is up to date for it. A file as new as the index could have changed again unseen.
func (v vouchers) hashOf(name string, info safefs.Info) []byte {
	if entry := v.entries[name]; entry != nil && info.Mtime < v.written && info.Size > 0 && info.Settled() && sameStat(entry, info) {
		return entry[statSize:]
	}
	return nil
}

// mayConvert reports whether any attribute could make a blob differ from its file.
func (s *copySync) mayConvert(l *listing, host *repository) bool {
	attributes := []string{"/etc/gitattributes", filepath.Join(s.project.commonDir, "info/attributes"), filepath.Join(filepath.Dir(defaultExcludes()), "attributes")}
	if file := host.get("core.attributesfile"); file != "" {
		attributes = append(attributes, settingPath(s.project.Root, file))
	}
	for name := range host.blobs {
		if path.Base(name) != ".gitattributes" {
			continue
		}
		if _, present := l.items[name]; !present { // git then reads the index's
			return true
		}
	}
	for name := range l.items {
		if strings.HasSuffix(name, ".gitattributes") {
			data, err := s.host.ReadFile(name, maxIgnoreFile)
			if err != nil || converts().Match(data) {
				return true
			}
		}
	}
	return slices.ContainsFunc(attributes, func(file string) bool { return converts().MatchString(readStart(file, maxIgnoreFile)) })
}
