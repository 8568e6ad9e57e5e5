package settings

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/safefs"
)

// parseImport takes one [mcp.NAME] table, which package config has checked.
func parseImport(r raw) (config.Imports, error) {
	return config.Imports{r.Text: r.in.imports[r.Text]}, nil
}

// SaveTables sets keys of tables in the user's file. It calls prepare once the edit is known to be valid, and saves nothing
// if that fails.
func (p Place) SaveTables(tables []config.Table, prepare func() error) error {
	target := p.editTarget(FromUser)
	dir, unlock, err := lockFolder(filepath.Dir(target))
	if err != nil {
		return err
	}
	defer unlock()
	old, err := readUser(p.alone())
	if err != nil {
		return err
	}
	data, err := old.WithTables(tables)
	if err != nil {
		return err
	}
	if bytes.Equal(data, old.Data) {
		return prepare()
	}
	if !replaceable(target) {
		return fmt.Errorf("%s cannot be written; make it and its folder writable", target)
	}
	if err := prepare(); err != nil {
		return err
	}
	return replace(dir, filepath.Base(target), data)
}

// lockFolder makes the folder of a configuration file, and keeps other edits out of it until unlock is called.
func lockFolder(folder string) (dir *safefs.Dir, unlock func(), err error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, nil, err
	}
	if dir, err = safefs.Open(folder); err != nil {
		return nil, nil, err
	}
	lock, err := dir.Lock()
	if err != nil {
		dir.Close()
		return nil, nil, err
	}
	return dir, func() {
		lock.Close()
		dir.Close()
	}, nil
}
