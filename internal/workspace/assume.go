package workspace

import (
	"bytes"
	"encoding/hex"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A new room need not read a file to learn its hash if git's index says that it is unchanged, and git
// converts nothing in this project. The kernel can then do the copy alone, or with reflinks not at all.

var converts = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\s(text|crlf|eol|ident|filter|working-tree-encoding)\b`)
})

// upToDate gives the stat and hash of each entry that the top repository's index can vouch for.
func (s *syncer) upToDate(l *listing, host *repository) map[string][]byte {
	if host == nil || s.Git.HashSize != 0 || !slices.Contains([]string{"", "false"}, host.get("core.autocrlf")) {
		return nil
	}
	attributes := []string{"/etc/gitattributes", filepath.Join(s.project.commonDir, "info/attributes"), filepath.Join(filepath.Dir(defaultExcludes()), "attributes")}
	if file := host.get("core.attributesfile"); file != "" {
		attributes = append(attributes, settingPath(s.project.Root, file))
	}
	for name := range host.blobs {
		if _, present := l.items[name]; !present && path.Base(name) == ".gitattributes" { // git then reads the index's
			return nil
		}
	}
	for name := range l.items {
		if strings.HasSuffix(name, ".gitattributes") {
			data, err := s.host.ReadFile(name, maxIgnoreFile)
			if err != nil || converts().Match(data) {
				return nil
			}
		}
	}
	info, err := os.Stat(host.indexFile)
	index, _ := os.ReadFile(host.indexFile) // then it vouches for nothing
	if err != nil || slices.ContainsFunc(attributes, func(file string) bool { return converts().MatchString(readStart(file, maxIgnoreFile)) }) {
		return nil
	}
	entries := make(map[string][]byte, len(host.blobs))
	indexEntries(index, len(hash{}), func(name, stat []byte) {
		// A file as new as the index could have changed again unseen.
		if it := l.items[string(name)]; it.Mtime < info.ModTime().UnixNano() && it.Mode.IsRegular() && it.Size > 0 && sameStat(stat, it.Info) {
			entries[string(name)] = stat
		}
	})
	return entries
}

// copyAssuming copies a file whose hash an entry of the index has. It reports false, and copies
// nothing, if that entry is no longer up to date.
func (s *syncer) copyAssuming(name string, p pair, indexed []byte) (e entry, ok bool, err error) {
	original, made, err := p.from.Copy(p.base, p.to, p.base, nil)
	if err != nil {
		return e, false, err
	}
	e = entry{Base: content{kindOf(original.Mode), original.Size, hash(indexed[statSize:])}, Host: settled(original), Room: settled(made), InGit: true, Assumed: true}
	var id [2 * len(hash{})]byte
	if hex.Encode(id[:], indexed[statSize:]); !sameStat(indexed, original) || !bytes.Equal(id[:], []byte(s.blobs[name])) || !made.Settled() {
		return e, false, p.to.Remove(p.base)
	}
	return e, true, nil
}

// checkAssumed reads the project's file after all, once the room has touched its own. The two can
// differ where git used to convert files and no longer does.
func (w *Workspace) checkAssumed(name string) {
	e := w.Files[name]
	if !e.Assumed {
		return
	}
	if base, info, err := read(w.host, name); err == nil && info == e.Host && base != e.Base && w.keepBase(w.host, name, base) == nil {
		e.Base, e.InGit = base, false
	}
	e.Assumed = false
	w.Files[name], w.learned = e, true
}
