package statefile

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

type note struct {
	Format int    `json:"format"`
	Text   string `json:"text"`
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDecode(t *testing.T) {
	for _, test := range []struct {
		data     string
		optional bool
		want     error
		message  string
	}{
		{data: `{"format":1,"text":"a"}`},
		{data: `{"format":2,"unknown":true}`},
		{data: `{"Format":2}`},
		{data: `{"format":3,"text":[]}`, want: ErrNewer, message: "f has format 3, and this release reads up to 2; upgrade room"},
		{data: `{"format":2,"text":[]}`, want: ErrDamaged, message: "f is damaged"},
		{data: `{"format":"2"}`, optional: true, want: ErrDamaged},
		{data: `{"text":"a"}`, want: ErrDamaged},
		{data: `{"text":"a"}`, optional: true},
		{data: `{"format":3`, want: ErrDamaged},
		{data: ``, optional: true, want: ErrDamaged},
	} {
		_, err := Schema[note]{Format: 2, FormatOptional: test.optional}.Decode("f", []byte(test.data))
		if !errors.Is(err, test.want) || test.message != "" && err.Error() != test.message {
			t.Errorf("%s: got %v, want %v %s", test.data, err, test.want, test.message)
		}
	}
}

func TestWriteAndRead(t *testing.T) {
	notes := Schema[note]{Format: 1}
	path := filepath.Join(t.TempDir(), "note.json")
	if _, err := notes.Read(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent file: %v", err)
	}
	must(t, notes.Write(path, note{1, "a"}))
	if data, _ := os.ReadFile(path); string(data) != "{\n  \"format\": 1,\n  \"text\": \"a\"\n}\n" {
		t.Errorf("stored %q", data)
	}
	first, _ := os.Stat(path)
	must(t, notes.Write(path, note{1, "a"}))
	if second, _ := os.Stat(path); !os.SameFile(first, second) {
		t.Error("the same content was written again")
	}
	must(t, notes.Write(path, note{1, "b"}))
	if got, err := notes.Read(path); err != nil || got.Text != "b" {
		t.Errorf("read %v, %v", got, err)
	}
}

func TestDraftReplacesWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	must(t, WriteCache(path, []byte("old"), 0o644))
	for _, test := range []struct {
		name string
		end  func(*Draft) error
		want string
	}{
		{"discarded", func(*Draft) error { return nil }, "old"},
		{"not flushed", func(d *Draft) error {
			return d.CommitWith(func(f *os.File) error { return errors.Join(f.Close(), errors.New("no space")) })
		}, "old"},
		{"committed", (*Draft).Commit, "new"},
	} {
		draft, err := NewDraft(path, 0o600)
		must(t, err)
		_, err = draft.WriteString("new")
		must(t, err)
		_ = test.end(draft)
		draft.Discard()
		data, _ := os.ReadFile(path)
		if entries, _ := os.ReadDir(dir); string(data) != test.want || len(entries) != 1 {
			t.Errorf("%s: the file has %q, and its folder %v", test.name, data, entries)
		}
	}
	if info, _ := os.Stat(path); info.Mode() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
}

func TestLockLastsUntilClosed(t *testing.T) {
	dir := t.TempDir()
	attempt := func() error {
		lock, err := TryLockDir(dir)
		lock.Close()
		return err
	}
	held, err := TryLockDir(dir)
	must(t, err)
	if err := attempt(); !errors.Is(err, ErrLocked) {
		t.Errorf("a second lock: %v", err)
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("interrupted")
	cancel(cause)
	if err := Retry(ctx, attempt); !errors.Is(err, cause) {
		t.Errorf("an interrupted wait: %v", err)
	}
	go held.Close()
	must(t, Retry(t.Context(), attempt))

	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(dir, link))
	if _, err := TryLockDir(link); err == nil {
		t.Error("a link was followed")
	}
}

func TestByteLocksAreApart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	open := func() *os.File {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		must(t, err)
		t.Cleanup(func() { file.Close() })
		return file
	}
	mine := ByteLock{open(), 0}
	theirs := ByteLock{open(), 0}
	must(t, mine.TryLock())
	if err := theirs.TryLock(); !errors.Is(err, ErrLocked) || !theirs.HeldElsewhere() || mine.HeldElsewhere() {
		t.Errorf("a second lock: %v", err)
	}
	must(t, ByteLock{theirs.File, 1}.TryLock())
	must(t, mine.Unlock())
	must(t, theirs.TryLock())
}
