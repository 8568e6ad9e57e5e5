package toolchain

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
)

func (q *question) askNpm(ctx context.Context) error {
	cache, err := os.MkdirTemp("", "room-npm-") // npm writes to its cache whatever it is asked
	if err != nil {
		return err
	}
	defer os.RemoveAll(cache)
	args := []string{"config", "list", "--json", "--no-update-notifier", "--cache", cache}
	out, err := q.run(ctx, []string{"NODE_DISABLE_COMPILE_CACHE=1"}, args...)
	if err != nil {
		return err
	}
	var all map[string]json.RawMessage
	if err := json.Unmarshal(out, &all); err != nil {
		return q.failed(args, err)
	}
	listed := map[string]string{}
	for key, raw := range all {
		var value string
		if json.Unmarshal(raw, &value) == nil {
			listed[key] = value
		}
	}
	// npm does not list an address that has a password in it.
	config, err := q.readNpmrc(listed["globalconfig"], listed["userconfig"])
	if err != nil {
		return err
	}
	maps.Copy(config, listed)
	npmrc := Setting{Path: ".npmrc"}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if key == "registry" || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry") {
			npmrc.set(key, q.add(config[key]))
		}
	}
	npmrc.set("audit", "false") // it is a POST, which the gate would refuse at every install
	q.answer.Settings = []Setting{npmrc}
	return nil
}

// readNpmrc lays the files, and then the environment, over each other.
func (q *question) readNpmrc(files ...string) (map[string]string, error) {
	config := map[string]string{}
	for _, file := range files {
		content, err := q.host.read(file)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(content) {
			key, value, _ := strings.Cut(line, "=")
			config[strings.TrimSpace(key)] = strings.Trim(value, " \t\r\n\"'")
		}
	}
	for _, variable := range q.host.Env {
		if name, value, _ := strings.Cut(variable, "="); strings.EqualFold(name, "npm_config_registry") {
			config["registry"] = value
		}
	}
	for key, value := range config { // what a variable holds is most likely the password
		config[key] = os.Expand(value, func(string) string { return "x" })
	}
	return config, nil
}
