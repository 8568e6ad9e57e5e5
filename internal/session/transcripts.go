package session

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
)

// transcripts is the store of an agent that keeps each session in a file.
type transcripts struct {
	host, room shelf
	top        string // of the room's shelf, from its home
	err        error  // from opening the host's
}

func openTranscripts(a Agent, run Run) *transcripts {
	top, pattern, _ := strings.Cut(a.Files, "/*/")
	empty := shelf{spec: a.Sessions, pattern: strings.Split("*/"+pattern, "/")}
	t := &transcripts{host: empty, room: empty, top: top[len("~/"):]}
	if err := checkUnchangeable(run.Writable, a.OnHost(top)); err != nil {
		t.err = err
	} else if dir, err := safefs.Open(hostpath.Real(a.OnHost(top))); err == nil {
		t.host.dir = dir
	} else if !safefs.Absent(err) {
		t.err = err
	}
	if home, err := safefs.Open(run.Home); err == nil {
		defer home.Close()
		t.room.dir, _ = home.Sub(t.top) // whatever else the room has put there holds no session
	}
	return t
}

func (t *transcripts) close() error {
	for _, dir := range []*safefs.Dir{t.host.dir, t.room.dir} {
		if dir != nil {
			dir.Close()
		}
	}
	return t.err
}

func (t *transcripts) all() iter.Seq[Session] { return t.host.sessions("") }

func (t *transcripts) changedSince(time.Time) bool { return true }

func (t *transcripts) find(words []string, ours func(Session) bool) (Session, bool) {
	for _, word := range words {
		if s, found := t.host.byID(word); found {
			return s, true
		}
		if _, found := t.room.byID(word); found {
			return Session{}, false
		}
	}
	if t.host.spec.Name == "" {
		return Session{}, false
	}
	for s := range t.all() {
		if !ours(s) {
			continue
		}
		if name := t.host.name(s); name != "" && slices.Contains(words, name) {
			return s, true
		}
	}
	return Session{}, false
}

// title passes over what an agent has put before the user's first words, which starts with a tag.
func (t *transcripts) title(s Session) string {
	if name := t.host.name(s); name != "" {
		return name
	}
	for r := range t.host.records(s.file) {
		if title := r.text(t.host.spec.Title); title != "" && !strings.HasPrefix(title, "<") {
			return title
		}
	}
	return ""
}

func (t *transcripts) ownWork(folder string) (time.Time, bool) {
	for s := range t.room.sessions("") {
		if isFolder(s.folder, folder) {
			original, found := t.host.byID(s.ID)
			return s.Updated, !found || !t.isCopy(s, original)
		}
	}
	return time.Time{}, false
}

func (t *transcripts) isContinued(s Session) bool {
	own, found := t.room.byID(s.ID)
	return found && !t.isCopy(own, s)
}

// isCopy reports whether the room's session has nothing that the host's lacks. Agents only add to a transcript.
func (t *transcripts) isCopy(own, original Session) bool {
	inRoom, errRoom := t.room.dir.ReadFile(own.file, maxSize)
	onHost, errHost := t.host.dir.ReadFile(original.file, maxSize)
	if errRoom != nil || errHost != nil || len(inRoom) > len(onHost) {
		return false
	}
	for i, b := range inRoom {
		if b != onHost[i] && b != mask {
			return false
		}
	}
	return true
}

func (t *transcripts) fetch(s Session) ([]File, error) {
	hostFolder, _, _ := strings.Cut(s.file, "/")
	roomFolder := t.folderFor(s, hostFolder)
	names := []string{s.file}
	if t.host.spec.Beside {
		names = append(t.host.tree(strings.TrimSuffix(s.file, path.Ext(s.file))), names...)
	}
	if marker := t.host.spec.Marker; marker != "" {
		names = slices.Insert(names, 0, path.Join(hostFolder, marker))
	}
	var files []File
	left := int64(maxSize)
	for _, name := range names {
		info, err := t.host.dir.Stat(name)
		if left -= info.Size; left < 0 {
			return nil, errTooLarge
		}
		data, errRead := t.host.dir.ReadFile(name, maxSize)
		if err := cmp.Or(err, errRead); err != nil {
			return nil, err
		}
		files = append(files, File{path.Join(t.top, roomFolder, name[len(hostFolder):]), data, time.Unix(0, info.Mtime)})
	}
	// The room may have a file there that does not read as this session.
	transcript := path.Join(roomFolder, s.file[len(hostFolder):])
	if _, isSession := t.room.byID(s.ID); !isSession && t.room.has(transcript) {
		return nil, errors.New("the room has something else at ~/" + path.Join(t.top, transcript))
	}
	return files, nil
}

// folderFor returns the room's folder for a session that the host has in hostFolder. With markers, an agent names a folder
// as it first needs it, so the two may differ.
func (t *transcripts) folderFor(s Session, hostFolder string) string {
	if t.room.spec.Marker == "" {
		return hostFolder
	}
	for _, entry := range t.room.list(".") {
		if t.room.marked(entry.Name) == s.folder {
			return entry.Name
		}
	}
	folder := hostFolder
	for n := 1; t.room.has(folder); n++ {
		folder = fmt.Sprint(hostFolder, "-", n)
	}
	return folder
}

// A shelf is a folder of transcripts, on the host or in the room's home. No link in it is followed.
type shelf struct {
	spec    policy.Sessions
	pattern []string    // a glob for each level
	dir     *safefs.Dir // nil if there is no such folder
}

func (s shelf) has(name string) bool {
	if s.dir == nil {
		return false
	}
	_, err := s.dir.Stat(name)
	return !errors.Is(err, fs.ErrNotExist)
}

func (s shelf) list(folder string) []safefs.Entry {
	if s.dir == nil {
		return nil
	}
	entries, _ := s.dir.Glance(folder) // what cannot be listed cannot be resumed
	return entries
}

// tree lists the regular files below a folder.
func (s shelf) tree(folder string) (names []string) {
	for _, entry := range s.list(folder) {
		name := path.Join(folder, entry.Name)
		if entry.Mode.IsDir() {
			names = append(names, s.tree(name)...)
		} else if info, err := s.dir.Stat(name); err == nil && info.Mode.IsRegular() {
			names = append(names, name)
		}
	}
	return names
}

// glob lists the paths that match the pattern.
func (s shelf) glob() []string {
	names := []string{"."}
	for _, pattern := range s.pattern {
		var next []string
		for _, folder := range names {
			for _, entry := range s.list(folder) {
				if matches, _ := path.Match(pattern, entry.Name); matches {
					next = append(next, path.Join(folder, entry.Name))
				}
			}
		}
		names = next
	}
	return names
}

// sessions yields those whose file has inName in its name, the latest first. It reads no more files than it has to.
func (s shelf) sessions(inName string) iter.Seq[Session] {
	return func(yield func(Session) bool) {
		var found []Session
		for _, name := range s.glob() {
			if !strings.Contains(path.Base(name), inName) {
				continue
			}
			if info, err := s.dir.Stat(name); err == nil && info.Mode.IsRegular() {
				found = append(found, Session{file: name, Updated: time.Unix(0, info.Mtime)})
			}
		}
		slices.SortFunc(found, func(a, b Session) int { return b.Updated.Compare(a.Updated) })
		for _, session := range found {
			if session, ok := s.identify(session); ok && !yield(session) {
				return
			}
		}
	}
}

// byID relies on a transcript having the start of its session's id in its name.
func (s shelf) byID(id string) (Session, bool) {
	const shortID = 8
	for session := range s.sessions(id[:min(len(id), shortID)]) {
		if session.ID == id {
			return session, true
		}
	}
	return Session{}, false
}

// identify gives a session the first id and folder that its transcript records, and reports whether it has both.
func (s shelf) identify(session Session) (Session, bool) {
	if s.spec.Marker != "" {
		folder, _, _ := strings.Cut(session.file, "/")
		if session.folder = s.marked(folder); session.folder == "" {
			return Session{}, false
		}
	}
	for r := range s.records(session.file) {
		if r.field(s.spec.Skip) != nil {
			break
		}
		session.ID = cmp.Or(session.ID, r.text(s.spec.ID))
		session.folder = cmp.Or(session.folder, r.text(s.spec.Folder))
		if session.ID != "" && session.folder != "" {
			return session, isID(session.ID)
		}
	}
	return Session{}, false
}

// marked returns the folder that the marker in one of the shelf's folders names, or "".
func (s shelf) marked(folder string) string {
	const longest = 4096
	data, _ := s.dir.ReadFile(path.Join(folder, s.spec.Marker), longest)
	return strings.TrimSpace(string(data))
}

// name returns what the user has last named a session, or "".
func (s shelf) name(session Session) (name string) {
	if s.spec.Name == "" {
		return ""
	}
	for r := range s.records(session.file) {
		name = cmp.Or(r.text(s.spec.Name), name)
	}
	return name
}

func (s shelf) records(name string) iter.Seq[record] {
	return func(yield func(record) bool) {
		if file, _, err := s.dir.OpenFile(name); err == nil {
			defer file.Close()
			records(file)(yield)
		}
	}
}

// isID reports whether a session's id is safe in a command, a file's name and a message.
func isID(id string) bool { return text.CheckName("id", id, id) == nil }
