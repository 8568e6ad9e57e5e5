package toolchain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

const cargoFiles = "$CARGO_HOME/config $CARGO_HOME/config.toml ~/.cargo/config ~/.cargo/config.toml"

// askCargo reads Cargo's settings, since only a nightly Cargo prints them.
func (q *question) askCargo(context.Context) error {
	var config struct {
		Source map[string]struct {
			ReplaceWith string `toml:"replace-with"`
			Registry    string
		}
		Registries map[string]struct{ Index string }
	}
	file := filepath.Join(cmp.Or(q.host.expand("$CARGO_HOME"), q.host.expand("~/.cargo")), "config")
	if !exists(file) {
		file += ".toml"
	}
	if err := readTOML(q.host, file, &config); err != nil {
		return err
	}
	named := map[string]string{}
	for name, registry := range config.Registries {
		named[name] = registry.Index
	}
	for _, variable := range q.host.Env {
		key, index, _ := strings.Cut(variable, "=")
		key, isRegistry := strings.CutPrefix(key, "CARGO_REGISTRIES_")
		if key, isIndex := strings.CutSuffix(key, "_INDEX"); isRegistry && isIndex {
			named[strings.ReplaceAll(strings.ToLower(key), "_", "-")] = index
		}
	}
	last := "crates-io"
	for range config.Source { // a chain is no longer than that, and a loop ends too
		last = cmp.Or(config.Source[last].ReplaceWith, last)
	}
	var text string
	if mirror := q.addCargo(cmp.Or(config.Source[last].Registry, named[last])); mirror == "" {
		q.add(q.ecosystem.Default)
	} else if text = fmt.Sprintf("[source.crates-io]\nreplace-with = %q\n", last); named[last] == "" {
		text += fmt.Sprintf("[source.%q]\nregistry = %q\n", last, mirror)
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		if index := q.addCargo(named[name]); index != "" {
			text += fmt.Sprintf("[registries.%q]\nindex = %q\n", name, index)
		}
	}
	q.answer.Settings = []Setting{wholeFile(".cargo/config.toml", text)}
	return nil
}

// addCargo is add for an index, whose address may start with its protocol.
func (q *question) addCargo(index string) string {
	address, sparse := strings.CutPrefix(index, "sparse+")
	if address = q.add(address); sparse && address != "" {
		return "sparse+" + address
	}
	return address
}
