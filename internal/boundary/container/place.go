package container

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/rootmount"
	"github.com/agent-room/room/internal/hostpath"
)

const elsewhere = "choose another place with --mount SRC:DST, or use an image without that link"

// place moves the Visible mounts to the targets to which an image's links lead, so that the runtime follows none. It would
// follow one into another mount, and make files there. The map named gives, for a new target, the old one that the engine
// must still be given, or it would put a file of its own on top.
func (l links) place(mounts []boundary.Mount) (placed []boundary.Mount, named map[string]string, err error) {
	if len(l) == 0 {
		return mounts, nil, nil
	}
	var own []boundary.Mount
	for _, target := range slices.Concat(engine.OwnFolders, engine.OwnFiles) {
		own = append(own, boundary.Mount{Source: "the engine's " + target, Target: target})
	}
	all := rootmount.Visible(append(own, mounts...))
	routes := map[string]route{}
	var tops []boundary.Mount
	for _, m := range all {
		if holder, held := rootmount.Enclosing(all, m.Target); held { // The enclosing mount covers the image's links.
			end := routes[holder.Target].end + m.Target[len(holder.Target):]
			// Runsc binds the host's files in a tree that has none of its scratch space, where the image's links still show.
			if r, _ := l.follow(end); r.link != "" && m.Source != "" && (holder.Source == "" || slices.Contains(engine.OwnFolders, holder.Target)) {
				return nil, nil, fmt.Errorf("the image's link %.200q is in the way of %s; %s", r.link, m.Target, elsewhere)
			}
			routes[m.Target] = route{end: end}
			continue
		}
		r, err := l.follow(m.Target)
		if r.link != "" && (slices.Contains(engine.OwnFolders, m.Target) || hostpath.Below(m.Target, path.Dir(boundary.Program))) {
			err = errors.New("is in the way of " + m.Target + ", which has to stay where it is")
		}
		if err != nil {
			return nil, nil, fmt.Errorf("the image's link %.200q %w; use an image without that link", r.link, err)
		}
		routes[m.Target] = r
		tops = append(tops, m)
	}
	for _, m := range tops {
		for _, other := range tops {
			r := routes[m.Target]
			o := routes[other.Target]
			alike := r.end == o.end && m.Source == other.Source && m.Writable == other.Writable
			if m.Target == other.Target || alike && (!holds(all, m) || !holds(all, other)) {
				continue // Two like mounts may coincide, as where /var/tmp leads to /tmp.
			}
			if r.end == o.end || slices.ContainsFunc(r.steps, func(step string) bool { return hostpath.Below(step, o.end) }) {
				return nil, nil, fmt.Errorf("the image's link %.200q would put what a room has at %s into what it has at %s; %s", cmp.Or(r.link, o.link), m.Target, other.Target, elsewhere)
			}
		}
	}
	named = map[string]string{}
	for _, m := range mounts {
		if slices.Contains(engine.OwnFiles, m.Target) {
			named[routes[m.Target].end] = m.Target
		}
		m.Target = routes[m.Target].end
		placed = append(placed, m)
	}
	return rootmount.Visible(placed), named, nil
}

func holds(mounts []boundary.Mount, m boundary.Mount) bool {
	return slices.ContainsFunc(mounts, func(inner boundary.Mount) bool { return hostpath.Below(inner.Target, m.Target) })
}

// A route is the way to a path in an image.
type route struct {
	link  string   // the first link on the way, if there is one
	steps []string // every path that is looked up
	end   string
}

// follow resolves a path as a runtime does: what is missing is taken for a folder.
func (l links) follow(target string) (route, error) {
	const maxLinks, maxText = 20, 1000
	r := route{end: "/"}
	names := strings.Split(target, "/")
	for count, size := 0, 0; len(names) > 0; {
		next := path.Join(r.end, names[0])
		r.steps = append(r.steps, next)
		names = names[1:]
		text, isLink := l[next]
		if !isLink {
			r.end = next
			continue
		}
		r.link = cmp.Or(r.link, next)
		count++
		size += len(text)
		if count > maxLinks || size > maxText {
			return r, errors.New("leads in a circle, or too far")
		}
		if strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c > '~' || strings.ContainsRune(`:,="\`, c) }) {
			return r, errors.New("has a character that an engine may not read as part of a path")
		}
		names = append(strings.Split(text, "/"), names...)
		if path.IsAbs(text) {
			r.end = "/"
		}
	}
	return r, nil
}
