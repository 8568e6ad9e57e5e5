package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// archive puts the files in one folder, in order, with the commit's time and no owner.
func (c *contents) archive() (name string, data []byte, err error) {
	folder := fmt.Sprintf("room_%s_%s_%s", strings.TrimPrefix(c.version, "v"), c.os, c.arch)
	if c.os == "windows" {
		data, err = c.zip(folder)
		return folder + ".zip", data, err
	}
	data, err = c.tar(folder)
	return folder + ".tar.gz", compress(data, gzip.DefaultCompression), err
}

func (c *contents) tar(folder string) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		f := c.files[name]
		err := w.WriteHeader(&tar.Header{Name: folder + "/" + name, Mode: int64(f.mode), Size: int64(len(f.data)), ModTime: c.time})
		if _, writeErr := w.Write(f.data); err != nil || writeErr != nil {
			return nil, errors.Join(err, writeErr)
		}
	}
	err := w.Close()
	return out.Bytes(), err
}

func (c *contents) zip(folder string) ([]byte, error) {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		header := &zip.FileHeader{Name: folder + "/" + name, Method: zip.Deflate, Modified: c.time}
		header.SetMode(c.files[name].mode)
		entry, err := w.CreateHeader(header)
		if err == nil {
			_, err = entry.Write(c.files[name].data)
		}
		if err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}

// compress cannot fail, given a valid level, since it writes to memory.
func compress(data []byte, level int) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, level)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}
