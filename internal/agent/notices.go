package agent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/text"
)

// notices are what the user is told of all that an agent goes without. What may deny something is named at every start, and the rest once.
type notices struct {
	Setup
	before   []string // what earlier starts have named
	told     []string // what is still so of that, and what this start has named
	remarks  []string
	warnings []string
	omitted  []Omission
}

// isNew notes that something is named, and reports whether this is the first time.
func (n *notices) isNew(what string) bool {
	if slices.Contains(n.told, what) {
		return false
	}
	n.told = append(n.told, what)
	return !slices.Contains(n.before, what)
}

func (n *notices) say(format string, args ...any) {
	if remark := fmt.Sprintf(format, args...); !slices.Contains(n.remarks, remark) {
		n.remarks = append(n.remarks, remark)
	}
}

// warn is say for what could leave the agent with fewer limits than the user has set.
func (n *notices) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(n.warnings, warning) {
		n.warnings = append(n.warnings, warning)
	}
}

// heldSettings names the settings that the screen has held back, and never shows a value.
func (n *notices) heldSettings(held []heldSetting) {
	var others []heldSetting
	for _, h := range held {
		if h.guard {
			n.warn("%s goes without all or part of %.100s in %s, which may deny something but may hold a secret; --agent-setting %s brings it in as it is",
				n.agent.Name, h.at, h.file, text.Shell(h.at.String()))
		} else if n.isNew("held " + h.file + " " + h.at.String()) {
			others = append(others, h)
		}
	}
	if len(others) > 0 {
		n.warn("%s goes without settings that may hold a secret: %s; --agent-setting NAME brings one in as it is, and --secret gives a key safely", n.agent.Name, listSettings(others))
	}
}

// overruledSettings names the user's settings for which the preset has other values.
func (n *notices) overruledSettings(overruled []heldSetting) {
	overruled = slices.DeleteFunc(overruled, func(h heldSetting) bool { return !n.isNew("overruled " + h.file + " " + h.at.String()) })
	if len(overruled) > 0 {
		n.warn("in a room, %s has other values than yours for %s; its own flags overrule those", n.agent.Name, listSettings(overruled))
	}
}

// beatenSettings names the user's settings that the project's overrule in a room.
func (n *notices) beatenSettings(beaten []heldSetting) {
	beaten = slices.DeleteFunc(beaten, func(h heldSetting) bool { return !h.guard && !n.isNew("beaten "+h.file+" "+h.at.String()) })
	if len(beaten) > 0 {
		n.warn("in a room, the project's settings for %s overrule %s; its own flags overrule both", n.agent.Name, listSettings(beaten))
	}
}

// listSettings names them all, since they are named only once.
func listSettings(settings []heldSetting) string {
	var list []string
	for i, h := range settings {
		name := fmt.Sprintf("%.100s", h.at)
		if i+1 == len(settings) || settings[i+1].file != h.file {
			name += " in " + h.file
		}
		list = append(list, name)
	}
	return strings.Join(list, ", ")
}

func (n *notices) omittedFiles(files []omittedFile) {
	for _, file := range files {
		switch name := n.shown(file.Target); {
		case file.Loud, file.Once && n.isNew("file "+name):
			n.warn("%s goes without %s, since %s; --mount shows it as it is", n.agent.Name, name, file.Reason)
		case !file.Once:
			n.omitted = append(n.omitted, Omission{name, file.Reason})
		}
	}
}
