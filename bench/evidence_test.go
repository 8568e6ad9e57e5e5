package bench

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/verify"
)

var evidence = flag.Bool("evidence", false, "write the table of evidence in docs/choosing.md; needs an ordinary user, every boundary and srt")

func TestEvidence(t *testing.T) {
	if !*evidence {
		t.Skip("this writes a table of the docs, with -evidence")
	}
	const (
		page     = "../docs/choosing.md"
		begin    = "<!-- evidence -->\n"
		end      = "<!-- end -->"
		settings = `{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": ["~", "/tmp", "/run", "**/.env", "**/*.key"], "allowRead": ["."], "allowWrite": ["."], "denyWrite": []}, "credentials": {"envVars": [{"name": "ROOM_VERIFY_KEY", "mode": "deny"}]}}`
	)
	u := lab.NewUser(t)
	u.Env = append(u.Env, "SETTINGS="+u.Write("../srt.json", settings))
	u.Must("sh", "-ec", "mkdir ~/root; cd ~/root; mkdir usr proc sys dev etc run tmp w; for name in bin lib lib64; do ln -s usr/$name $name; done")
	table := "| sandbox | files | project | processes | network | secrets | untested |\n|---|---|---|---|---|---|---|\n"
	var details string
	for _, s := range []struct{ name, flag, value string }{
		{"`room`", "--boundary", "process"},
		{"`room`, `bwrap`", "--boundary", "bwrap"},
		{"`room`, `container`", "--boundary", "container"},
		{"`room`, `gvisor`", "--boundary", "gvisor"},
		{"`room`, `microvm`", "--boundary", "microvm"},
		{"`room`, `vm`", "--boundary", "vm"},
		{"no sandbox", "--wrap", "env"},
		{"bubblewrap", "--wrap", `bwrap --unshare-all --die-with-parent --new-session --clearenv --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 --dev /dev --proc /proc --tmpfs /tmp --bind "$PWD" /w --chdir /w`},
		{"Podman", "--wrap", `podman --runtime runc run --rm --network none --userns keep-id --cap-drop all --security-opt no-new-privileges --read-only -v /usr:/usr:ro -v "$PWD:/w" -w /w --rootfs ~/root`},
		{"srt", "--wrap", `srt --settings "$SETTINGS" --`},
	} {
		var report verify.Report
		if got := u.Try("room", "verify", "--json", s.flag, s.value); json.Unmarshal([]byte(got.Stdout), &report) != nil {
			t.Fatalf("%s: %+v", s.name, got)
		}
		table += "| " + s.name
		for promise := verify.Promise(1); promise <= 5; promise++ {
			count := map[verify.Result]int{}
			for _, c := range report.Checks {
				if c.Promise == promise {
					count[c.Result]++
				}
			}
			table += fmt.Sprintf(" | %d of %d", count[verify.Held], count[verify.Held]+count[verify.Broken])
		}
		table += fmt.Sprintf(" | %d |\n", len(report.With(verify.Untested)))
		if s.flag == "--wrap" && s.value != "env" {
			details += fmt.Sprintf("\n- %s ran as `%s`.\n  Broken: %s.", s.name, s.value, strings.Join(report.With(verify.Broken), ", "))
		}
	}
	details += "\n  Its settings were `" + settings + "`.\n"
	old, err := os.ReadFile(page)
	before, rest, _ := strings.Cut(string(old), begin)
	_, after, found := strings.Cut(rest, end)
	if err != nil || !found {
		t.Fatalf("%s has no place for the table: %v", page, err)
	}
	if err := os.WriteFile(page, []byte(before+begin+table+details+end+after), 0o644); err != nil {
		t.Fatal(err)
	}
}
