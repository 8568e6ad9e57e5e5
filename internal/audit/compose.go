package audit

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	composeNames = "compose.yaml compose.yml docker-compose.yaml docker-compose.yml podman-compose.yaml podman-compose.yml"
	overrides    = "compose.override.yaml compose.override.yml docker-compose.override.yaml docker-compose.override.yml"
)

// composeContent judges one file. Compose adds an override file only when it is not given -f, so both ways are judged.
func (a *auditor) composeContent(name, content string) error {
	dir := path.Dir(name)
	model, err := a.parseCompose(name, content, a.folder(dir), 0)
	if err != nil {
		return err
	}
	if err := a.services(name, model); err != nil || !listed(composeNames, path.Base(name)) {
		return err
	}
	for _, override := range a.present(dir, overrides) {
		over, err := a.load(override, a.folder(dir), 0)
		if err != nil {
			return err
		}
		if err := a.services(name, overlay(model, over)); err != nil {
			return err
		}
	}
	return nil
}

// compose judges files as several -f do: each over the last, with paths taken from the first one's folder.
func (a *auditor) compose(names ...string) error {
	var model *node
	for _, name := range names {
		over, err := a.load(name, a.folder(path.Dir(names[0])), 0)
		if err != nil {
			return err
		}
		model = overlay(model, over)
	}
	return a.services(names[0], model)
}

// folder returns the origin of a Compose file whose relative paths start from dir.
func (h *hostView) folder(dir string) origin {
	return origin{dir: dir, dotenv: len(h.present(dir, ".env")) > 0}
}

func (a *auditor) load(name string, from origin, depth int) (*node, error) {
	content, err := a.read(name)
	if err != nil {
		return nil, err
	}
	return a.parseCompose(name, content, from, depth)
}

// parseCompose gives a file's model, with its documents merged and its extends and includes followed.
func (a *auditor) parseCompose(name, content string, from origin, depth int) (model *node, err error) {
	from.where = a.show(name)
	from.compose = true
	documents, err := a.parser.documents(content, from)
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		if !document.null() && document.kind != yaml.MappingNode {
			return nil, fmt.Errorf("%s: this is not a Compose file or a devcontainer.json; name one, or put a command line after --", document.at.where)
		}
		services := document.get("services")
		files := map[string]*node{name: document}
		for i, service := range services.all() {
			if services.items[i], err = a.extend(name, service, files, depth); err != nil {
				return nil, err
			}
		}
		for _, entry := range document.get("include").list() {
			included, err := a.include(from.dir, entry, depth)
			if err != nil {
				return nil, err
			}
			model = overlay(model, included.withoutMergeTags())
		}
		model = overlay(model, document)
	}
	return model, nil
}

// referred returns the local file that a value names. If there is none, it adds a finding and returns false.
func (a *auditor) referred(at origin, dir, value string) (string, bool) {
	name, ok := a.decide(at, value, value)
	if ok && (strings.Contains(name, "://") || strings.HasPrefix(name, "git@")) {
		a.add(unreadFile, at, "a remote file")
		return "", false
	}
	return path.Clean(a.locate(dir, name)), ok
}

// skip turns a referred file that cannot be opened into a finding.
func (a *auditor) skip(at origin, err error) error {
	if e, ok := errors.AsType[*unreadable](err); ok {
		a.add(unreadFile, at, e.name+" ("+e.cause+")")
		return nil
	}
	return err
}

// include returns the merged model of the files that one entry of a Compose file's include names.
func (a *auditor) include(dir string, entry *node, depth int) (model *node, err error) {
	paths := entry
	if entry.kind == yaml.MappingNode {
		paths = entry.get("path")
	}
	var from origin
	if project := entry.get("project_directory"); project != nil {
		name, _ := a.referred(project.at, dir, project.value)
		from = a.folder(name)
	}
	for _, file := range paths.list() {
		name, ok := a.referred(file.at, dir, file.value)
		if !ok {
			continue
		}
		if from.dir == "" {
			from = a.folder(path.Dir(name))
		}
		from.dotenv = from.dotenv || entry.at.dotenv || entry.get("env_file") != nil
		over, err := a.load(name, from, depth+1)
		if err = a.skip(file.at, err); err != nil {
			return nil, err
		}
		model = overlay(model, over)
	}
	return model, nil
}

// extend lays a service over the one that it extends. files holds those already read.
func (a *auditor) extend(file string, service *node, files map[string]*node, depth int) (*node, error) {
	extends := service.get("extends")
	if extends.null() {
		return service, nil
	}
	own := *service
	own.items = nil
	for _, item := range service.items {
		if item != extends {
			own.items = append(own.items, item)
		}
	}
	if other := extends.get("file"); other != nil {
		var ok bool
		if file, ok = a.referred(other.at, other.at.dir, other.value); !ok {
			return &own, nil
		}
		if files[file] == nil {
			model, err := a.load(file, origin{dir: path.Dir(file), dotenv: other.at.dotenv}, depth+1)
			if err != nil {
				return &own, a.skip(other.at, err)
			}
			files[file] = model
		}
	}
	name, _ := a.decide(extends.at, "extends", extends.value+extends.get("service").text())
	base := files[file].get("services").get(name)
	if base == nil {
		a.add(unreadFile, extends.at, "the service that this one extends")
		return &own, nil
	}
	if err := a.parser.spend(extends.at, base.weight(), depth); err != nil {
		return nil, err
	}
	base, err := a.extend(file, base, files, depth+1)
	if err != nil {
		return nil, err
	}
	result := *overlay(base.withoutMergeTags(), &own)
	result.key, result.at = own.key, own.at
	return &result, nil
}
