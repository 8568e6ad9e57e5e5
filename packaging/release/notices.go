package main

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var noticeName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([-.](txt|md|mit|apache|bsd))?$`)

// notices gathers the licences of the libraries in some builds, which most of them require of a binary.
func (s *source) notices(builds []target) ([]byte, error) {
	const format = "{{if and .Module (not .Module.Main)}}{{.Module.Path}}\t{{.Module.Dir}}\t{{.ImportPath}}{{end}}"
	files := map[string]string{} // by their import paths
	for _, t := range builds {
		list, err := output(s.dir, t.env(), "go", "list", "-buildvcs=false", "-deps", "-f", format, mainPackage)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(list) {
			fields := strings.Split(strings.TrimSpace(line), "\t")
			found, err := findNotices(fields[0], fields[1], fields[2])
			if err != nil {
				return nil, err
			}
			maps.Copy(files, found)
		}
	}
	text := []byte("room includes these libraries, and Go's standard library, whose terms are those of golang.org/x/sys.\n")
	for _, name := range slices.Sorted(maps.Keys(files)) {
		data, err := os.ReadFile(files[name])
		if err != nil {
			return nil, err
		}
		text = fmt.Appendf(text, "\n== %s\n\n%s", name, data)
	}
	return text, nil
}

// findNotices looks in a package's folder, and in each above it in its module.
func findNotices(module, dir, pkg string) (map[string]string, error) {
	found := map[string]string{}
	for at := pkg; strings.HasPrefix(at, module); at = path.Dir(at) {
		folder := filepath.Join(dir, strings.TrimPrefix(at, module))
		entries, err := os.ReadDir(folder)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if !e.IsDir() && noticeName.MatchString(e.Name()) {
				found[at+"/"+e.Name()] = filepath.Join(folder, e.Name())
			}
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s has no licence file; add its name to noticeName, or drop the library", module)
	}
	return found, nil
}
