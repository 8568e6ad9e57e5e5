package main

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// manual is room(1), one page for all commands. Cobra's own generator reads help as Markdown, and so eats a rule's stars.
func manual(root *cobra.Command, version string, date time.Time) []byte {
	var p page
	fmt.Fprintf(&p, ".TH ROOM 1 %s \"room %s\" \"User Commands\"\n", date.Format(time.DateOnly), version)
	p.WriteString(".nr HY 0\n.nh\n.ds AD l\n.ad l\n") // flags and paths are neither hyphenated nor stretched
	fmt.Fprintf(&p, ".SH NAME\nroom \\- %s\n", escape(strings.ToLower(root.Short[:1])+root.Short[1:]))
	p.WriteString(".SH SYNOPSIS\n.B room\n.I COMMAND\n[flags] [ARGUMENT...]\n.SH DESCRIPTION\n")
	p.paragraphs(root.Long)
	p.example(root.Example)
	p.WriteString(".SH OPTIONS\nEvery command takes these, and \\fB\\-\\-help\\fR:\n")
	p.flags(root.PersistentFlags())
	p.WriteString(".PP\nWithout a command:\n")
	p.flags(root.LocalNonPersistentFlags())
	p.WriteString(".SH COMMANDS\n")
	p.commands(root)
	p.WriteString(closingSections)
	return p.Bytes()
}

const closingSections = `.SH EXIT STATUS
That of \fBroom run\fR is given above.
Other commands exit with 0, with 1 for a finding or a conflict, and with 125 for any other failure.
.SH FILES
.TP
.I $XDG_CONFIG_HOME/room/config.toml
Your settings and secrets' routes, by default under \fI\(ti/.config\fR.
.TP
.I room.toml
A project's settings, which only deny and hide until you run \fBroom trust\fR.
.TP
.I $XDG_STATE_HOME/room
Rooms, stored secrets, trust and images, by default under \fI\(ti/.local/state\fR.
.SH SEE ALSO
.BR git (1)
.PP
The full documentation is in \fI/usr/share/doc/room\fR, or in the \fIdocs\fR folder of the release's archive.
`

type page struct{ bytes.Buffer }

func (p *page) commands(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.IsAvailableCommand() {
			continue
		}
		fmt.Fprintf(p, ".SS %s\n", escape(cmd.UseLine()))
		if cmd.Long == "" {
			p.paragraphs(cmd.Short + ".")
		} else {
			p.paragraphs(cmd.Long)
		}
		p.example(cmd.Example)
		p.flags(cmd.NonInheritedFlags())
		p.commands(cmd)
	}
}

// paragraphs fills the text, apart from those that are indented.
func (p *page) paragraphs(text string) {
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		if strings.HasPrefix(paragraph, " ") {
			p.example(paragraph)
		} else {
			fmt.Fprintf(p, ".PP\n%s\n", escape(paragraph))
		}
	}
}

func (p *page) example(text string) {
	if text != "" {
		fmt.Fprintf(p, ".PP\n.EX\n%s\n.EE\n", escape(text))
	}
}

func (p *page) flags(set *pflag.FlagSet) {
	set.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		p.WriteString(".TP\n")
		if f.Shorthand != "" {
			fmt.Fprintf(p, `\fB\-%s\fR, `, f.Shorthand)
		}
		fmt.Fprintf(p, `\fB%s\fR`, escape("--"+f.Name))
		value, usage := pflag.UnquoteUsage(f)
		if value != "" {
			fmt.Fprintf(p, ` \fI%s\fR`, escape(value))
		}
		switch f.DefValue {
		case "", "false", "0", "0s", "[]":
		default:
			usage += " (default " + f.DefValue + ")"
		}
		fmt.Fprintf(p, "\n%s\n", escape(usage))
	})
}

// Without these, roff would take a line for a request, or print characters that a shell does not take.
var roff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.")

func escape(text string) string { return roff.Replace("\n" + text)[1:] }
