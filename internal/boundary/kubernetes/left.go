package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/porter"
	"github.com/agent-room/room/internal/boundary/tree"
)

const format = 1

// A record is of a pod that has not been removed.
type record struct {
	Format    int
	Cluster   cluster
	Name      string
	Began     time.Time `json:",omitzero"` // if it may have work that the host lacks
	Abandoned time.Time `json:",omitzero"` // when that was first noticed, and so before the room's files were changed again
	Expires   time.Time
	Mounts    []boundary.Mount `json:",omitempty"` // the writable ones
	Errand    porter.Errand
}

const recordSuffix = ".json"

func (r *room) recordFile() string { return filepath.Join(r.Pod.Records, r.pod.name()+recordSuffix) }

func (r *room) save() error {
	err := os.MkdirAll(r.Pod.Records, 0o700)
	if err = cmp.Or(err, record{
		Format: format, Cluster: r.kubectl.cluster, Name: r.pod.name(), Began: r.began, Expires: time.Now().Add(lifetime + r.Pod.Timeout), Errand: r.errand,
		Mounts: slices.DeleteFunc(tree.Visible(r.Mounts), func(m boundary.Mount) bool { return !m.Writable }),
	}.write(r.recordFile())); err != nil {
		return fmt.Errorf("cannot record the pod: %w; free some space there", err)
	}
	return nil
}

func (left record) write(file string) error {
	data, err := json.Marshal(left)
	if err = cmp.Or(err, os.WriteFile(file+".part", data, 0o600)); err != nil {
		return err
	}
	return os.Rename(file+".part", file)
}

// eachLeft calls f for each pod that a run has left, and forgets those for which it succeeds. It gives the first other one.
func eachLeft(spec boundary.Spec, f func(file string, left record, k kubectl) error) (name string, first error) {
	entries, _ := os.ReadDir(spec.Pod.Records) // which most rooms lack
	for _, entry := range entries {
		pod, isRecord := strings.CutSuffix(entry.Name(), recordSuffix)
		if !isRecord {
			continue
		}
		file := filepath.Join(spec.Pod.Records, entry.Name())
		var k kubectl
		left, err := notice(file)
		if err == nil {
			k, err = newKubectl(spec, left.Cluster)
		}
		if err == nil {
			err = f(file, left, k)
		}
		switch {
		case err == nil:
			os.Remove(file)
		case left.Format == format && time.Now().After(left.Expires):
			warnOfLeft(spec, pod, err)
			os.Remove(file)
		case first == nil:
			name, first = pod, err
		}
	}
	return name, first
}

// notice reads a record, and before anything else can fail, notes from when on the room's files may be newer than the pod's.
func notice(file string) (left record, err error) {
	data, err := os.ReadFile(file)
	if err = cmp.Or(err, json.Unmarshal(data, &left)); err == nil && left.Format > format {
		return left, errors.New("a later release of room has made it")
	} else if err != nil || left.Began.IsZero() || !left.Abandoned.IsZero() {
		return left, err
	}
	left.Abandoned = time.Now()
	return left, left.write(file)
}

func warnOfLeft(spec boundary.Spec, pod string, cause error) {
	if spec.Machine.Warn != nil {
		spec.Machine.Warn(fmt.Sprintf("the pod %s is left (%v); remove it with kubectl delete pod %[1]s", pod, cause))
	}
}

// Remove implements boundary.Boundary. A cluster that is gone must not keep a room from being removed, so it only warns.
func (Boundary) Remove(_ context.Context, spec boundary.Spec) error {
	if name, err := eachLeft(spec, func(_ string, left record, k kubectl) error { return k.remove("pods", left.Name) }); err != nil {
		warnOfLeft(spec, name, err)
	}
	return nil
}

// Recover fetches the work in any pod that a run has left, and removes the pod. The room must not be running, and nothing
// may have changed its files since, unless this has been tried.
func Recover(ctx context.Context, spec boundary.Spec) error {
	name, err := eachLeft(spec, func(file string, left record, k kubectl) error {
		if left.Began.IsZero() {
			return k.remove("pods", left.Name)
		}
		r := &room{Spec: spec, kubectl: k, errand: left.Errand, pod: newRemote(k, spec, podObject{Metadata: metadata{Name: left.Name}})}
		defer r.pod.lose(context.Canceled)
		switch err := r.fetch(ctx, left); {
		case err == nil:
			r.pod.warn("fetched the last changes from the pod %s, which an earlier run had left", left.Name)
		case isClash(err):
			r.pod.warn("%s", strings.SplitN(err.Error(), "; ", 2)[0])
		case errors.Is(err, errBroken), r.pod.ended(ctx) != nil:
			r.pod.warn("the pod %s, which an earlier run had left, has ended, so the room's files are as of its last sync", left.Name)
		default:
			return err
		}
		left.Began = time.Time{}
		return cmp.Or(left.write(file), r.pod.remove())
	})
	if err != nil {
		return fmt.Errorf("an earlier run has left the pod %s: %w; each command tries again, unless you remove %s", name, err, filepath.Join(spec.Pod.Records, name+recordSuffix))
	}
	return nil
}

func (r *room) fetch(ctx context.Context, left record) error {
	r.Mounts, r.errand.Resumed, r.Machine.Progress = left.Mounts, true, nil
	for _, m := range r.Mounts {
		if now, _ := filepath.EvalSymlinks(m.Source); now != m.Source && !r.owns(m) {
			return fmt.Errorf("its mount %s is no longer there", m.Source)
		}
		for j, t := range r.errand.Trees {
			if t.Path == m.Target {
				r.errand.Trees[j].Seen = map[bool]time.Time{true: left.Abandoned, false: left.Began}[r.owns(m)]
			}
		}
	}
	first, err := r.pod.relay()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { r.pod.lose(context.Cause(ctx)) })()
	if err := r.pod.open(first); err != nil {
		return cmp.Or(errors.Unwrap(err), err)
	}
	if err := r.startPorter(); err != nil {
		return err
	}
	if err = r.connectPorter(); err == nil {
		_, err = r.attempt(ctx, true)
	}
	r.pod.lose(context.Canceled)
	for _, remark := range r.remarks() {
		r.pod.warn("%s", remark)
	}
	return err
}

// owns reports whether a mount is of the room's own state, which only room changes.
func (r *room) owns(m boundary.Mount) bool { return tree.Below(m.Source, filepath.Dir(r.Pod.Records)) }
