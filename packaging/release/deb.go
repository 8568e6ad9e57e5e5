package main

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/agent-room/room/packaging/debian"
)

const debDocs = "usr/share/doc/room/"

// debVersion spells a version so that dpkg orders it as Go does. A tilde sorts before the release itself.
func debVersion(version string) string {
	return strings.ReplaceAll(strings.TrimPrefix(version, "v"), "-", "~")
}

// deb has dpkg-deb pack the files. Debian's names for the known architectures are Go's.
func (c *contents) deb(scratch string) (name string, data []byte, err error) {
	name = fmt.Sprintf("room_%s_%s.deb", debVersion(c.version), c.arch)
	root, packed := filepath.Join(scratch, "deb-"+c.arch), filepath.Join(scratch, name)
	files := c.installed()
	if err := c.addControl(files); err != nil {
		return "", nil, err
	}
	if err := writeTree(root, files, c.time); err != nil {
		return "", nil, err
	}
	env := []string{fmt.Sprint("SOURCE_DATE_EPOCH=", c.time.Unix())}
	if _, err := output(".", env, "dpkg-deb", "--build", "--root-owner-group", "-Zgzip", "-z6", root, packed); err != nil {
		return "", nil, err
	}
	data, err = os.ReadFile(packed)
	return name, data, err
}

// installed gives the files by their paths on a Debian system.
func (c *contents) installed() map[string]file {
	squeezed := func(data []byte) file { return plain(compress(data, gzip.BestCompression)) }
	const (
		changelog = "room (%s) unstable; urgency=medium\n\n  * Release %s.\n\n -- %s  %s\n"
		copyright = "Copyright %d the authors of room.\n\nroom is under the Apache License 2.0, which is in /usr/share/common-licenses/Apache-2.0.\n" +
			"The terms of the libraries that it includes are in /%sNOTICES.gz.\n"
	)
	files := map[string]file{
		"usr/bin/room": c.files["room"],
		"usr/share/bash-completion/completions/room":    c.files["completions/room.bash"],
		"usr/share/zsh/vendor-completions/_room":        c.files["completions/_room"],
		"usr/share/fish/vendor_completions.d/room.fish": c.files["completions/room.fish"],
		"usr/share/man/man1/room.1.gz":                  squeezed(c.files["room.1"].data),
		"usr/share/room/apparmor/room":                  c.files["apparmor/room"], // postinst copies it to /etc where it can be parsed
		"usr/share/lintian/overrides/room":              plain(debianFile("lintian-overrides")),
		debDocs + "NOTICES.gz":                          squeezed(c.files["NOTICES"].data),
		debDocs + "copyright":                           plain(fmt.Appendf(nil, copyright, c.time.Year(), debDocs)),
		debDocs + "changelog.gz":                        squeezed(fmt.Appendf(nil, changelog, debVersion(c.version), c.version, c.maintainer, c.time.Format(time.RFC1123Z))),
	}
	for name, f := range c.files {
		if strings.HasSuffix(name, ".md") {
			files[debDocs+name] = f
		}
	}
	return files
}

// addControl describes the files, and adds the scripts.
func (c *contents) addControl(files map[string]file) error {
	fields := struct {
		Version, Arch, Maintainer string
		KiB                       int
	}{debVersion(c.version), c.arch, c.maintainer, 0}
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(files)) {
		sums = fmt.Appendf(sums, "%x  %s\n", md5.Sum(files[name].data), name)
		fields.KiB += (len(files[name].data) + 1023) / 1024
	}
	var control bytes.Buffer
	err := template.Must(template.ParseFS(debian.Files, "control")).Execute(&control, fields)
	maps.Copy(files, map[string]file{
		"DEBIAN/control": plain(control.Bytes()), "DEBIAN/md5sums": plain(sums), "DEBIAN/triggers": plain(debianFile("triggers")),
		"DEBIAN/postinst": {debianFile("postinst"), 0o755}, "DEBIAN/postrm": {debianFile("postrm"), 0o755},
	})
	return err
}

func debianFile(name string) []byte {
	data, err := debian.Files.ReadFile(name)
	if err != nil {
		panic(err) // it is embedded
	}
	return data
}

// writeTree sets every mode and time, so that neither the umask nor the clock shows.
func writeTree(root string, files map[string]file, when time.Time) error {
	modes := map[string]fs.FileMode{}
	for name, f := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, f.data, f.mode)); err != nil {
			return err
		}
		modes[path] = f.mode
	}
	return filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if d.IsDir() {
			modes[path] = 0o755
		}
		return errors.Join(os.Chmod(path, modes[path]), os.Chtimes(path, when, when))
	})
}
