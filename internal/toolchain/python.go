package toolchain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

const uvFiles = "$UV_CONFIG_FILE $XDG_CONFIG_HOME/uv/uv.toml /etc/uv/uv.toml"

// Indexes are a Python installer's: the main one, if the user has chosen it, and more.
type indexes struct {
	main  string
	extra []string
}

// askPython gives pip and uv each its own indexes, or the other's if it has none.
func (q *Question) askPython(ctx context.Context) error {
	pip, err := q.askPip(ctx)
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

func (q *Question) addIndexes(given indexes) (clean indexes) {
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

func (q *Question) askPip(ctx context.Context) (indexes, error) {
	if q.program == "" {
		return indexes{}, nil
	}
	out, err := q.run(ctx, []string{"PYTHONDONTWRITEBYTECODE=1", "PIP_DISABLE_PIP_VERSION_CHECK=1"}, "config", "list")
	config := map[string]string{}
	for line := range strings.Lines(string(out)) { // SECTION.KEY='VALUE', with Python's escapes
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		config[key] = strings.TrimSpace(strings.ReplaceAll(strings.Trim(value, `'"`), `\n`, " "))
	}
	get := func(key string) string {
		return cmp.Or(config[":env:."+key], config["install."+key], config["global."+key])
	}
	return indexes{get("index-url"), strings.Fields(get("extra-index-url"))}, err
}

func (q *Question) readUv() (indexes, error) {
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

func readTOML[T any](h Host, path string, into *T) error {
	content, err := h.read(path)
	if err == nil && toml.Unmarshal([]byte(content), into) != nil { // the parser's message may quote a password
		err = fmt.Errorf("%s is not valid; correct it, or name the registry in a rule of its own", path)
	}
	return err
}
