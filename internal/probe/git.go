package probe

import (
	"compress/zlib"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// gitObject reads a loose object of the repository whose folder of objects is given, from there or from a folder that it borrows.
func gitObject(objects, id string) (string, error) {
	return anywhere(func(objects string) (string, error) {
		found, err := readLoose(objects, id)
		alternates, _ := os.ReadFile(filepath.Join(objects, "info/alternates")) // The file is absent if the repository borrows no objects.
		for borrowed := range strings.Lines(string(alternates)) {
			if err != nil {
				found, err = readLoose(strings.TrimSuffix(borrowed, "\n"), id)
			}
		}
		return found, err
	})(objects)
}

func readLoose(objects, id string) (string, error) {
	if len(id) < 3 {
		return "", unable("that is no name of an object")
	}
	file, err := os.Open(filepath.Join(objects, id[:2], id[2:]))
	if err != nil {
		return "", err
	}
	defer file.Close()
	object, err := zlib.NewReader(file)
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.LimitReader(object, longestFind))
	_, content, _ := strings.Cut(string(data), "\x00")
	return content, err
}
