package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/text"
)

// Variable names another folder for the store.
const Variable = "ROOM_IMAGES"

// Names in a store, beside a folder for each digest.
const (
	namesDir     = "names"
	savedDir     = "saved"
	partialDirs  = "partial-"
	digestPrefix = "sha256:"
)

// A Store is a folder of images, which need not exist.
type Store struct {
	Dir string
	// Progress, if set, is told how far a long step has come.
	Progress func(what string, done, total int)
}

// Locate finds the user's store, given the folder of room's state.
func Locate(state string) Store {
	if dir := os.Getenv(Variable); filepath.IsAbs(dir) {
		return Store{Dir: filepath.Clean(dir)}
	}
	return Store{Dir: filepath.Join(state, "images")}
}

// A tag gives an image a name.
type tag struct {
	Format int    `json:"format"`
	Digest string `json:"digest"`
}

// CheckName refuses what cannot name an image. A registry's reference can.
func CheckName(name string) error {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if strings.IndexAny(name, plain) != 0 || strings.Trim(name, plain+"._-/:@") != "" || len(url.QueryEscape(name)) > 240 || strings.HasPrefix(name, digestPrefix) {
		return fmt.Errorf("bad image name %.80q: use up to 200 letters, digits and ._-/:@, starting with a letter or digit and not with %s", name, digestPrefix)
	}
	return nil
}

func (s Store) tagFile(name string) string {
	return filepath.Join(s.Dir, namesDir, url.QueryEscape(name))
}

func hexOf(digest string) string {
	return filepath.Base("/" + strings.TrimPrefix(digest, digestPrefix))
}

func (s Store) dirOf(digest string) string { return filepath.Join(s.Dir, hexOf(digest)) }

// Saved is a folder, which need not exist, for what speeds up the starts of an image. It goes when the image does.
func (s Store) Saved(i *Image) string { return filepath.Join(s.Dir, savedDir, hexOf(i.Digest)) }

// ErrNotFound is the cause of a failure to open an image that the store does not have.
var ErrNotFound = errors.New("there is no image")

func notFound(name string) error {
	switch {
	case name == Default:
		return fmt.Errorf("%w for a machine yet; make it with: room image build", ErrNotFound)
	case name == Desktop:
		return fmt.Errorf("%w with a desktop yet; make it with: room image build --desktop", ErrNotFound)
	case strings.ContainsAny(name, "/:") && !strings.HasPrefix(name, digestPrefix):
		return fmt.Errorf("%w %.200s here; get it with: room image pull %s", ErrNotFound, name, text.Shell(name))
	}
	return fmt.Errorf("%w %.80q; room image ls lists them, and this makes one: room image build NAME", ErrNotFound, name)
}

// tags gives each name's digest. That of a damaged name is "".
func (s Store) tags() (map[string]string, error) {
	entries, err := os.ReadDir(filepath.Join(s.Dir, namesDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	tags := map[string]string{}
	for _, entry := range entries {
		name, _ := url.QueryUnescape(entry.Name())
		t, err := statefile.Schema[tag]{Format: format}.Read(s.tagFile(name))
		if errors.Is(err, statefile.ErrNewer) {
			return nil, err
		} else if !errors.Is(err, fs.ErrNotExist) {
			tags[name] = t.Digest
		}
	}
	return tags, nil
}

// resolve takes a name, or the start of a digest, and gives all the names that it means.
func (s Store) resolve(name string) (names []string, digest string, err error) {
	tags, err := s.tags()
	if digest, named := tags[name]; named || err != nil {
		return []string{name}, digest, err
	}
	const shortest = 12
	for other, its := range tags {
		if len(hexOf(name)) >= shortest && strings.HasPrefix(hexOf(its), strings.TrimPrefix(name, digestPrefix)) {
			if digest != "" && digest != its {
				return nil, "", fmt.Errorf("more than one image starts with %s; give more of the digest", name)
			}
			names = append(names, other)
			digest = its
		}
	}
	slices.Sort(names)
	if names == nil {
		err = notFound(name)
	}
	return names, digest, err
}

// Open finds an image by its name or digest, and checks it.
func (s Store) Open(name string) (*Image, error) {
	_, digest, err := s.resolve(name)
	if err != nil {
		return nil, err
	}
	i, err := Kept(s.dirOf(digest))
	if errors.Is(err, statefile.ErrNewer) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("the image %s is damaged (%v); build, pull or import it again", name, err) //nolint:errorlint // no fault of the state folder
	}
	i.Name = name
	return i, nil
}

// Bootable is Open, and an image with no kernel of its own gets the default one's.
func (s Store) Bootable(name string) (*Image, error) {
	i, err := s.Open(name)
	if err != nil || i.Kernel != nil {
		return i, err
	}
	lender, err := s.Open(Default)
	if errors.Is(err, ErrNotFound) || err == nil && lender.Kernel == nil {
		return nil, fmt.Errorf("the image %s has no kernel, and borrows that of the image %s; make that with: room image build", name, Default)
	} else if err != nil {
		return nil, err
	}
	i.Kernel = lender.Kernel
	return i, nil
}

// List gives an image for each name, in their order. One that cannot be read has only its name.
func (s Store) List() ([]*Image, error) {
	tags, err := s.tags()
	var images []*Image
	for name, digest := range tags {
		i, err := load(s.dirOf(digest))
		if errors.Is(err, statefile.ErrNewer) {
			return nil, err
		} else if err != nil {
			i = &Image{}
		}
		i.Name = name
		images = append(images, i)
	}
	slices.SortFunc(images, func(a, b *Image) int { return strings.Compare(a.Name, b.Name) })
	return images, err
}

// Remove drops a name, or all the names of a digest, and then each image that has none left.
func (s Store) Remove(name string) (names []string, err error) {
	if _, _, err := s.resolve(name); errors.Is(err, ErrNotFound) {
		return nil, fmt.Errorf("%w %.200q; room image ls lists them", ErrNotFound, name)
	}
	err = s.change(func() (err error) {
		if names, _, err = s.resolve(name); err != nil {
			return err
		}
		for _, name := range names {
			if err := os.Remove(s.tagFile(name)); err != nil {
				return err
			}
		}
		return nil
	})
	return names, err
}

// change calls f with the store locked, and then clears what nothing names and what killed commands have left.
func (s Store) change(f func() error) error {
	if err := os.MkdirAll(filepath.Join(s.Dir, namesDir), 0o700); err != nil {
		return fmt.Errorf("%w; set %s to a folder that you can write", err, Variable)
	}
	dir, err := safefs.Open(s.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	lock, err := dir.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if _, err := s.List(); err != nil { // a later release's store is not ours to tidy
		return err
	}
	if err := f(); err != nil {
		return err
	}
	return s.collectGarbage(dir)
}

// collectGarbage deletes the images that have no name, and the staging folders of killed commands. The caller holds the lock.
func (s Store) collectGarbage(dir *safefs.Dir) error {
	tags, err := s.tags()
	if err != nil {
		return err
	}
	named := map[string]bool{}
	for _, digest := range tags {
		named[hexOf(digest)] = true
	}
	for _, folder := range []string{".", savedDir} {
		entries, _ := dir.Glance(folder)
		for _, e := range entries {
			isDigest := len(e.Name) == 64 && strings.Trim(e.Name, "0123456789abcdef") == ""
			if isDigest && !named[e.Name] || strings.HasPrefix(e.Name, partialDirs) && abandoned(filepath.Join(s.Dir, e.Name)) {
				_ = dir.RemoveAll(filepath.Join(folder, e.Name)) // or the next change does
			}
		}
	}
	return nil
}

// abandoned reports whether no process is making an image in the folder.
func abandoned(dir string) bool {
	lock, err := statefile.TryLockDir(dir)
	if err != nil {
		return false
	}
	lock.Close()
	return true
}

// A staging is the folder in which an image is made before it joins the store. Its lock shows that it is in use.
type staging struct {
	Store
	dir  string
	lock *os.File
}

func (s Store) newStaging() (*staging, error) {
	w := &staging{Store: s}
	return w, s.change(func() (err error) {
		if w.dir, err = os.MkdirTemp(s.Dir, partialDirs); err == nil {
			w.lock, err = os.Open(w.dir)
		}
		if err != nil {
			return err
		}
		return statefile.Lock(w.lock)
	})
}

func (w *staging) path(name string) string { return filepath.Join(w.dir, name) }

func (w *staging) close() {
	os.RemoveAll(w.dir)
	w.lock.Close()
}

// commit moves a finished folder into the store and names it. An image that had the name loses it only then.
func (w *staging) commit(dir, digest, name string) (*Image, error) {
	data, _ := json.Marshal(tag{format, digest}) // which cannot fail
	if err := statefile.WriteFile(w.path("tag"), append(data, '\n'), 0o444); err != nil {
		return nil, err
	}
	if err := w.change(func() error {
		if _, damage := Kept(w.dirOf(digest)); damage != nil {
			if err := os.RemoveAll(w.dirOf(digest)); err != nil {
				return err
			}
			if err := os.Rename(dir, w.dirOf(digest)); err != nil {
				return err
			}
		}
		return os.Rename(w.path("tag"), w.tagFile(name))
	}); err != nil {
		return nil, err
	}
	return w.Open(name)
}
