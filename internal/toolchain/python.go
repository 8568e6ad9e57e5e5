package toolchain

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const uvFiles = "$UV_CONFIG_FILE $XDG_CONFIG_HOME/uv/uv.toml /etc/uv/uv.toml"

// Indexes are a Python installer's: the main one, if the user has chosen it, and more.
type indexes struct {
	main  string
	extra []string
}

// askPython gives pip and uv each its own indexes, or the other's if it has none.
func (q *question) askPython(context.Context) error {
	pip, err := q.readPip()
	if err != nil {
		return err
	}
	uv, err := q.readUv()
	if err != nil {
		return err
	}
	if pip.main == "" && len(pip.extra) == 0 {
		pip = uv
	} else if uv.main == "" && len(uv.extra) == 0 {
		uv = pip
	}
	var pipConf, uvConf string
	if pip = q.addIndexes(pip); pip.main != q.ecosystem.Default || len(pip.extra) > 0 {
		pipConf = fmt.Sprintf("[global]\nindex-url = %s\nextra-index-url = %s\n", pip.main, strings.Join(pip.extra, " "))
		for _, index := range append(pip.extra, pip.main) { // pip ignores plain HTTP otherwise
			if rest, ok := strings.CutPrefix(index, "http://"); ok {
				if !strings.Contains(pipConf, "\ntrusted-host") {
					pipConf += "trusted-host =\n"
				}
				host, _, _ := strings.Cut(rest, "/")
				pipConf += "  " + host + "\n"
			}
		}
	}
	if uv = q.addIndexes(uv); uv.main != q.ecosystem.Default || len(uv.extra) > 0 {
		for _, index := range uv.extra {
			uvConf += fmt.Sprintf("[[index]]\nurl = %q\n", index)
		}
		uvConf += fmt.Sprintf("[[index]]\nurl = %q\ndefault = true\n", uv.main)
	}
	q.answer.Settings = []Setting{wholeFile(".config/pip/pip.conf", pipConf), wholeFile(".config/uv/uv.toml", uvConf)}
	return nil
}

func (q *question) addIndexes(given indexes) (clean indexes) {
	if clean.main = q.add(given.main); clean.main == "" {
		clean.main = q.add(q.ecosystem.Default)
	}
	for _, index := range given.extra {
		if index = q.add(index); index != "" {
			clean.extra = append(clean.extra, index)
		}
	}
	return clean
}

// readPip reads pip's settings itself. A Python that has the project installed as editable would run the project's code.
func (q *question) readPip() (indexes, error) {
	config := map[string]string{}
	for _, path := range q.pipFiles() {
		content, err := q.host.read(path)
		if err != nil {
			return indexes{}, err
		}
		readINI(content, config)
	}
	get := func(key, variable string) string {
		return strings.TrimSpace(cmp.Or(q.host.getenv(variable), config["install."+key], config["global."+key]))
	}
	return indexes{get("index-url", "PIP_INDEX_URL"), strings.Fields(get("extra-index-url", "PIP_EXTRA_INDEX_URL"))}, nil
}

// pipFiles lists them with the last on top, as pip does.
func (q *question) pipFiles() []string {
	named := q.host.expand("$PIP_CONFIG_FILE")
	if named == os.DevNull {
		return nil
	}
	paths := []string{"/etc/xdg/pip/pip.conf", "/etc/pip.conf"}
	if runtime.GOOS == "darwin" {
		paths = append(paths, macSettings+"pip/pip.conf")
	}
	if !exists(named) {
		own := q.host.expand("$XDG_CONFIG_HOME/pip")
		if dir := q.host.Home + macSettings + "pip"; runtime.GOOS == "darwin" && exists(dir) {
			own = dir
		}
		paths = append(paths, q.host.expand("~/.pip/pip.conf"), own+"/pip.conf")
	}
	if q.program != "" {
		prefix := filepath.Dir(filepath.Dir(q.program))
		if filepath.Base(filepath.Dir(q.program)) == "shims" { // pyenv's
			global, _ := q.host.read(filepath.Join(prefix, "version"))
			versions := strings.Fields(strings.ReplaceAll(cmp.Or(q.host.getenv("PYENV_VERSION"), global), ":", " "))
			prefix = filepath.Join(prefix, "versions", append(versions, "system")[0])
		}
		paths = append(paths, filepath.Join(prefix, "pip.conf"))
	}
	return append(paths, named)
}

// readINI adds each SECTION.KEY. An indented line goes on with the value before it.
func readINI(content string, into map[string]string) {
	var section, key string
	indent := 0
	for line := range strings.Lines(content) {
		text := strings.TrimSpace(line)
		depth := len(line) - len(strings.TrimLeft(line, " \t"))
		switch i := strings.IndexAny(text, "=:"); {
		case text == "" || text[0] == '#' || text[0] == ';':
		case key != "" && depth > indent:
			into[key] += " " + text
		case text[0] == '[':
			section, key = strings.Trim(text, "[]"), ""
		case i > 0:
			name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text[:i])), "_", "-")
			key, indent = section+"."+strings.TrimPrefix(name, "--"), depth
			into[key] = text[i+1:]
		}
	}
}

func (q *question) readUv() (indexes, error) {
	uv := indexes{main: cmp.Or(q.host.getenv("UV_DEFAULT_INDEX"), q.host.getenv("UV_INDEX_URL"))}
	for _, index := range strings.Fields(q.host.getenv("UV_INDEX") + " " + q.host.getenv("UV_EXTRA_INDEX_URL")) {
		if name, address, named := strings.Cut(index, "="); named && !strings.Contains(name, "/") {
			index = address
		}
		uv.extra = append(uv.extra, index)
	}
	for name := range strings.FieldsSeq(uvFiles) {
		var file struct {
			Main  string   `toml:"index-url"`
			Extra []string `toml:"extra-index-url"`
			Index []struct {
				URL     string
				Default bool
			}
		}
		if err := readTOML(q.host, q.host.expand(name), &file); err != nil {
			return uv, err
		}
		for _, index := range file.Index {
			if index.Default {
				uv.main = cmp.Or(uv.main, index.URL)
			} else {
				uv.extra = append(uv.extra, index.URL)
			}
		}
		uv = indexes{cmp.Or(uv.main, file.Main), slices.Concat(uv.extra, file.Extra)}
	}
	return uv, nil
}
