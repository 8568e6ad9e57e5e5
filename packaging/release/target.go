package main

import (
	"fmt"
	"slices"
	"strings"
)

var knownTargets = []string{"linux/amd64", "linux/arm64", "darwin/arm64", "windows/amd64"}

type target struct{ os, arch string }

func parseTargets(list string) (targets []target, _ error) {
	for name := range strings.SplitSeq(list, ",") {
		if !slices.Contains(knownTargets, name) {
			return nil, fmt.Errorf("there is no target %q; choose from %s", name, strings.Join(knownTargets, ","))
		}
		system, arch, _ := strings.Cut(name, "/")
		if t := (target{system, arch}); !slices.Contains(targets, t) {
			targets = append(targets, t)
		}
	}
	return targets, nil
}

func (t target) String() string { return t.os + "/" + t.arch }

func (t target) hasDeb() bool { return t.os == "linux" }

// programs gives the file name of each build of room that the target's archive holds.
func (t target) programs() map[string]target {
	switch t.os {
	case "darwin": // a container's guest is Linux
		return map[string]target{"room": t, "room-linux-" + t.arch: {"linux", t.arch}}
	case "windows":
		return map[string]target{"room.exe": t}
	}
	return map[string]target{"room": t}
}

// env pins the settings of Go that would change the program. An empty GOFLAGS would let in those of go env -w.
func (t target) env() []string {
	return []string{
		"GOOS=" + t.os, "GOARCH=" + t.arch, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0",
		"GOEXPERIMENT=", "GOFIPS140=off", "GOFLAGS=-mod=readonly", "GOWORK=off",
	}
}
