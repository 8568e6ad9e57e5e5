package agent

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"

	"github.com/agent-room/room/internal/dotfile"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
)

const (
	maxSettings = 512 << 10 // TOML's parser takes quadratic time, and that of JSON with comments recurses
	maxOwnJSON  = 64 << 20  // an agent may keep its history among its settings
)

// A table is settings of another program's, whose shape is not known here.
type table = map[string]any

// readSettings gives nil for what is no file of settings. Its errors quote nothing of the file, which may hold a key.
func readSettings(path string, trusted bool) (table, error) {
	if isFile, err := isSettingsFile(path, trusted); !isFile {
		return nil, err
	}
	parse, limit := parseJSON, maxSettings
	switch extension := filepath.Ext(path); {
	case extension == ".toml":
		parse = parseTOML
	case extension == ".env":
		parse = parseDotenv
	case trusted:
		limit = maxOwnJSON
	}
	content, err := readText(path, limit)
	if err != nil {
		return nil, err
	}
	return parse(content)
}

// readDotfile is readSettings for one of the user's files that is to be written again.
func readDotfile(path string) (dotfile.Table, error) {
	if isFile, err := isSettingsFile(path, true); !isFile {
		return nil, err
	}
	content, err := readText(path, maxSettings)
	if err != nil {
		return nil, err
	}
	return dotfile.FormatOf(path).Parse(content)
}

func isSettingsFile(path string, trusted bool) (bool, error) {
	info, err := os.Stat(path)
	null, _ := os.Stat(os.DevNull)
	switch {
	case safefs.Absent(err) && !trusted: // a project's link that leads nowhere on this machine
		return false, nil
	case err != nil:
		return false, err
	case os.SameFile(info, null), info.IsDir() && filepath.Base(path) == ".env": // the latter is a Python environment
		return false, nil
	case !info.Mode().IsRegular():
		return false, errors.New("it is not a regular file")
	}
	return true, nil
}

// readText reads a file however an editor has saved it, and ends its lines with \n.
func readText(path string, limit int) (string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it could be a FIFO
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := text.Read(file, limit)
	return strings.ReplaceAll(strings.ReplaceAll(content, "\r\n", "\n"), "\r", "\n"), err
}

// parseJSON also takes comments, trailing commas and an empty file.
func parseJSON(content string) (table, error) {
	settings := table{}
	if json.Unmarshal([]byte(content), &settings) == nil {
		return settings, nil
	}
	values, err := dotfile.JSON.Parse(content)
	if err != nil {
		return nil, err
	}
	return values.Map(), nil
}

func parseTOML(content string) (table, error) {
	values, err := dotfile.TOML.Parse(content)
	if err != nil {
		return nil, err
	}
	return values.Map(), nil
}

// assignment matches NAME=VALUE at the start of a line. A quoted value may take several lines.
var assignment = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[\s\p{Zs}]*(?:export\s+)?([\w.-]+)[ \t]*(?:=|: )[ \t]*(?:"((?:\\"|[^"])*)"|'([^']*)'|` + "`([^`]*)`" + `|([^#\n]*))`)
})

// parseDotenv passes over the lines that assign nothing, as the agents do.
func parseDotenv(content string) (table, error) {
	variables := table{}
	for _, match := range assignment().FindAllStringSubmatch(content, -1) {
		variables[match[1]] = strings.Join(match[2:], "")
	}
	return variables, nil
}

// overJSON lays over on top of base, object by object. Values stay as they were written.
func overJSON(base, over json.RawMessage) json.RawMessage {
	var baseFields, overFields map[string]json.RawMessage
	if json.Unmarshal(base, &baseFields) != nil || json.Unmarshal(over, &overFields) != nil || baseFields == nil || overFields == nil {
		return over
	}
	for name, value := range overFields {
		baseFields[name] = overJSON(baseFields[name], value)
	}
	merged, _ := json.Marshal(baseFields) // every part is valid already
	return merged
}
