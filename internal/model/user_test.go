//go:build linux

package model

import (
	"fmt"
	"strings"
)

func (w *world) makeProject() {
	w.user.Write("../.gitconfig", "[user]\nname = Test\nemail = test@example.com\n[maintenance]\nauto = false\n")
	lines := []string{"git init -q -b main --template=; mkdir dir"}
	for _, path := range []string{"a", "b", "dir/c"} {
		lines = append(lines, w.create("first", path))
	}
	lines = append(lines, "git add -A; git commit -qm user-first; git branch old")
	lines = append(lines, "sed -i 12afirst-00-99 b; git commit -qam user-second")
	w.onHost(strings.Join(lines, "\n"))
}

// onHost runs a script of the user's. What that does is right by definition, so the model only takes note of it.
func (w *world) onHost(script string) {
	fmt.Fprintln(&w.script, script)
	before := w.project
	result := w.user.Try("sh", "-ec", script+printState)
	if result.Status != 0 {
		w.fail("a step of the user's fails", "status %d\n%s", result.Status, result.Stderr)
	}
	w.project = readStates(result.Stdout)[0]
	w.noteStrays(w.project)
	gone := before.Files.tokens().minus(w.project.Files.tokens())
	if before.Branch == w.project.Branch { // a switch removes nothing
		w.userRemoved.add(gone)
	}
	if w.step.name != "" {
		w.outcomes.add(w.step.name)
	}
}

func (w *world) userEdits() {
	w.onHost(w.edit("user", w.project.Files) + w.pick("", "", "", "", "; git add -A"))
}

func (w *world) userRenames() {
	w.onHost(w.rename("user", w.project.Files) + w.pick("", "; "+w.commit("user")))
}

func (w *world) userCommits() {
	w.onHost(w.edit("user", w.project.Files) + "; " + w.commit("user"))
}

// teammate gives a script that commits an edit in a clone, on top of the commit that is so many back from the project's.
func (w *world) teammate(back int) string {
	files := w.project.Log[len(w.project.Log)-1-back].Files
	return fmt.Sprintf("rm -rf ../mate; git clone -qs --template= . ../mate\n"+
		"(cd ../mate; git reset -q --hard HEAD~%d; %s; git add -A; git commit -q --allow-empty -m user-mate-%d)\n",
		back, w.edit("user", files), w.step.number)
}

// userPulls does nothing if git refuses because of uncommitted changes.
func (w *world) userPulls() {
	w.onHost(w.teammate(0) + "git pull -q --ff-only ../mate || true")
}

func (w *world) userSwitches() {
	if w.chance(0.35) {
		w.onHost(fmt.Sprint("git switch -qC feature-", w.step.number))
		return
	}
	var others []string
	for _, ref := range tree(w.project.Refs).paths() {
		if name, isBranch := strings.CutPrefix(ref, "refs/heads/"); isBranch && name != w.project.Branch {
			others = append(others, name)
		}
	}
	w.onHost("git switch -q " + w.pick(others...) + " || true")
}

// userRebases rewrites the project's last commit.
func (w *world) userRebases() {
	if len(w.project.Log) < 2 || w.chance(0.3) {
		w.onHost(fmt.Sprint(w.edit("user", w.project.Files), "; git commit -qa --amend --allow-empty -m user-amended-", w.step.number))
		return
	}
	w.onHost(w.teammate(1) + "git pull -q --rebase ../mate || [ ! -d .git/rebase-merge ] || git rebase --abort")
}

// userPausesARebase starts a room that has work while the project is in the middle of a rebase.
func (w *world) userPausesARebase() {
	if w.mode == "direct" || w.running || !w.room.known || !w.hasWork() {
		return
	}
	w.onHost("GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi --autostash HEAD")
	w.start()
	w.onHost("git rebase --continue")
}

func (w *world) userStashes() {
	if w.project.Refs["refs/stash"] != "" && w.chance(0.7) {
		w.onHost(`git stash pop -q || [ -z "$(git ls-files -u)" ] || git reset -q --hard`)
		return
	}
	w.onHost("git stash -q" + w.pick("", " -u"))
}
