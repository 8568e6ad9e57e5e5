//go:build linux

package model

import (
	"fmt"
	"strings"
)

// A new file has this many lines. The room edits near its top and the user near its end, and both contend for one line.
const (
	fileLines     = 14
	contendedLine = 7
)

func (w *world) newToken(author string) string {
	w.serial++
	return fmt.Sprintf("%s-%02d-%02d", author, w.step.number, w.serial)
}

func (w *world) newPath(author string) string {
	return w.pick("", "", "dir/") + w.newToken(author) + ".txt"
}

// create gives a command that writes a file of new tokens.
func (w *world) create(author, path string) string {
	first := w.serial + 1
	w.serial += fileLines
	return fmt.Sprintf("seq -f %s-%02d-%%02g %d %d > %s", author, w.step.number, first, w.serial, path)
}

// edit gives a command that changes, adds or deletes one of the files. Since a start can move them before the command
// runs, it does nothing if its file is gone.
func (w *world) edit(author string, files tree) string {
	if len(files) < 2 || w.chance(0.12) {
		return "mkdir -p dir; " + w.create(author, w.newPath(author))
	}
	path := w.pick(files.paths()...)
	if w.chance(0.06) {
		return "rm -f " + path
	}
	line := 1 + w.random.IntN(4)
	if author == "user" {
		line = max(1, strings.Count(files[path], "\n")+1-line)
	}
	if w.chance(*overlap) {
		path, line = files.paths()[0], contendedLine
	}
	token := w.newToken(author)
	change := w.pick("c"+token, "c"+token, "a"+token, "a"+token, "d")
	return fmt.Sprintf("[ ! -f %s ] || sed -i %d%s %[1]s", path, line, change)
}

// rename gives a command that moves one of the files, with or without git's knowledge.
func (w *world) rename(author string, files tree) string {
	if len(files) == 0 {
		return ":"
	}
	from, to := w.pick(files.paths()...), w.newPath(author)
	withGit := w.pick("", fmt.Sprintf("git mv -k %s %s; ", from, to))
	return fmt.Sprintf("mkdir -p dir; %s[ ! -f %s ] || mv %[2]s %s", withGit, from, to)
}

// commit gives a command that commits all files, the tracked ones or what is staged, unless that is nothing.
func (w *world) commit(author string) string {
	stage := w.pick("git add -A; ", "git add -u; ", "git add -u; ", "[ ! -f a ] || git add a; ")
	return fmt.Sprintf("%sgit diff --cached --quiet || git commit -qm %s-%d", stage, author, w.step.number)
}
