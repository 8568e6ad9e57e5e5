package store

import (
	"math"
	"reflect"
	"strconv"
)

// sinceLink overrules the manifest's Since, which is all that the start of an unchanged overlay changes. It is a symbolic
// link, so unlike the manifest it needs no flush.
const sinceLink = "since"

func readSince(w *Workspace) int64 {
	text, _ := w.State.Readlink(sinceLink) // there may be none
	since, _ := strconv.ParseInt(text, 10, 64)
	return since
}

func writeSince(w *Workspace) error {
	return ReplaceLink(w, sinceLink, strconv.FormatInt(w.Since, 10))
}

// differsOnlyInSince compares an encoded manifest with the stored one, whose bytes differ anyway by the order of maps.
// Only the manifest of a sparse tree is small enough for that to pay.
func differsOnlyInSince(w *Workspace, data []byte) bool {
	if !w.Traits.Sparse {
		return false
	}
	stored, _ := w.State.ReadFile(ManifestFile, math.MaxInt64) // or it does not decode
	if len(stored) != len(data) {
		return false
	}
	old, ok := decodeManifest(stored)
	now, _ := decodeManifest(data)
	old.Since = now.Since
	return ok && reflect.DeepEqual(old, now)
}
