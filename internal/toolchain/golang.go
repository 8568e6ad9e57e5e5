package toolchain

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"
)

func (q *question) askGo(ctx context.Context) error {
	args := []string{"env", "-json", "GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB"}
	out, err := q.run(ctx, []string{"GOTOOLCHAIN=local"}, args...)
	if err != nil {
		return err
	}
	var env map[string]string
	if err := json.Unmarshal(out, &env); err != nil {
		return q.failed(args, err)
	}
	env["GOPROXY"] = regexp.MustCompile(`[^,|]+`).ReplaceAllStringFunc(env["GOPROXY"], func(proxy string) string {
		if proxy = strings.TrimSpace(proxy); proxy == "direct" || proxy == "off" {
			return proxy
		}
		return q.addGo(proxy)
	})
	// NAME[+KEY] [URL]
	if fields := strings.Fields(env["GOSUMDB"]); len(fields) > 1 {
		env["GOSUMDB"] = fields[0] + " " + q.addGo(fields[1])
	} else if name, _, _ := strings.Cut(env["GOSUMDB"], "+"); name != "off" {
		q.addGo(name)
	}
	setting := Setting{Path: ".config/go/env"}
	for _, name := range args[2:] {
		setting.set(name, env[name])
	}
	q.answer.Settings = []Setting{setting}
	return nil
}

// addGo is add for an address that, as Go allows, may have no scheme.
func (q *question) addGo(address string) string {
	if !strings.Contains(address, ":/") {
		address = "https://" + address
	}
	return q.add(address)
}
