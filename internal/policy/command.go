package policy

import (
	"slices"
	"strings"
)

// Unattended says how to make the agent ask for no approval.
type Unattended struct {
	Args    []string `toml:"args"`
	Unless  []string `toml:"unless"`   // flags with which the user has already chosen
	NotFor  []string `toml:"not_for"`  // subcommands that do not take Args
	OnlyFor []string `toml:"only_for"` // if there are any, the only subcommands that need Args
	After   []string `toml:"after"`    // subcommands that take them only after their name

	RefusedBy []string `toml:"refused_by"` // the agent's settings that forbid Args when they are true

	Callers []string `toml:"callers"` // flags and subcommands with which a calling program gives the approvals
	Undo    []string `toml:"undo"`    // go in place of Args then, to undo what seeds have set
}

// Command adds the arguments that make the program run unattended, unless an editor or another program attends to it.
func (p *Preset) Command(argv []string, underEditor bool) []string {
	u := p.Unattended
	if underEditor || p.hasWord(argv, u.Callers) {
		return slices.Concat(argv[:1], u.Undo, argv[1:])
	}
	if len(argv) > 1 && slices.Contains(u.NotFor, argv[1]) || len(u.OnlyFor) > 0 && !p.hasWord(argv, u.OnlyFor) {
		return argv
	}
	for _, arg := range argv[1:] {
		if arg == "--" {
			break
		}
		flag, _, _ := strings.Cut(arg, "=")
		if strings.HasPrefix(flag, "-") && slices.Contains(u.Args, flag) || slices.Contains(u.Unless, flag) {
			return argv
		}
	}
	at := 1
	if len(argv) > 1 && slices.Contains(u.After, argv[1]) {
		at = 2
	}
	return slices.Concat(argv[:at], u.Args, argv[at:])
}

// SpeaksACP reports whether the command line has the agent speak the Agent Client Protocol.
func (p *Preset) SpeaksACP(argv []string) bool { return p.hasWord(argv, p.ACP) }

// HasACPFlag is SpeaksACP for a command that has no preset, such as npx or node with an agent's package.
func HasACPFlag(argv []string) bool {
	return new(Preset).hasWord(argv, []string{"--acp", "--experimental-acp"})
}

// hasWord reports whether the command line has one of these flags or subcommands. A subcommand may follow flags, but
// what follows one that takes a prompt is that prompt.
func (p *Preset) hasWord(argv, words []string) bool {
	inPrompt := len(argv) > 1 && slices.Contains(p.Unattended.After, argv[1])
	for _, arg := range argv[1:] {
		flag, value, _ := strings.Cut(arg, "=")
		switch {
		case arg == "--":
			return false
		case strings.HasPrefix(flag, "-") && slices.Contains(words, flag) && value != "false":
			return true
		case !inPrompt && slices.Contains(words, arg):
			return true
		}
	}
	return false
}
