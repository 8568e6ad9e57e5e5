package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
)

const (
	maxSettings = 512 << 10 // TOML's parser takes quadratic time, and that of JSON with comments recurses
	maxOwnJSON  = 64 << 20  // an agent may keep its history among its settings
)

// readSettings gives nil for what is no file of settings. Its errors quote nothing of the file, which may hold a key.
func readSettings(path string, trusted bool) (table, error) {
	info, err := os.Stat(path)
	null, _ := os.Stat(os.DevNull)
	switch {
	case safefs.Absent(err) && !trusted: // a project's link that leads nowhere on this machine
		return nil, nil
	case err != nil:
		return nil, err
	case os.SameFile(info, null), info.IsDir() && filepath.Base(path) == ".env": // the latter is a Python environment
		return nil, nil
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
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
	if _, err := hujson.Parse([]byte(content + "\n{}")); err == nil { // nothing but comments
		return settings, nil
	}
	standard, err := hujson.Standardize([]byte(content + "\n"))
	if err != nil {
		line := 1
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d", &line)
		return nil, fmt.Errorf("line %d is not JSON", min(line, strings.Count(content, "\n")+1))
	}
	if json.Unmarshal(standard, &settings) != nil {
		return nil, errors.New("it is not a JSON object")
	}
	return settings, nil
}

func parseTOML(content string) (table, error) {
	settings := table{}
	err := toml.Unmarshal([]byte(content), &settings)
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return nil, fmt.Errorf("line %d is not TOML", line)
	} else if err != nil {
		return nil, errors.New("it is not TOML")
	}
	return settings, nil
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
