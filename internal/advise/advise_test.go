package advise

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/doctor"
)

// host has the boundaries that are named. One with ! before it does not work.
func host(t *testing.T, boundaries string) Host {
	return Host{
		Boundaries: strings.Fields(strings.ReplaceAll(boundaries, "!", "")),
		Try: func(boundary string, flags ...string) doctor.Check {
			switch names := strings.Fields(boundaries); {
			case slices.Contains(names, boundary):
				return doctor.Check{Result: doctor.OK}
			case slices.Contains(names, "!"+boundary):
				return doctor.Check{Result: doctor.No, Detail: boundary + " broke", Fix: &doctor.Fix{Text: "mend " + boundary}}
			}
			t.Errorf("it tried %s %q, which the host does not have", boundary, flags)
			return doctor.Check{}
		},
	}
}

func TestAdvice(t *testing.T) {
	const wary = " --stack secret --workspace copy --nested=false"
	for _, c := range []struct {
		needs       Needs
		boundaries  string
		command     string
		runnable    bool
		nearest     string
		says, omits string
	}{
		{Needs{}, "process bwrap", "room run --boundary process", true, "", "kernel, which the room shares", "--secret"},
		{Needs{APIs: true, Unattended: true, Command: []string{"claude", "a b"}}, "process", "room run --boundary process --stack secret --timeout 4h -- claude 'a b'", true, "", "--secret VAR@RULE", "broke"},
		{Needs{}, "!process !bwrap novel gvisor", "room run --boundary novel", true, "", "does not work here (process broke)", "mend"},
		{Needs{APIs: true}, "!process bwrap gvisor", "room run --boundary bwrap --stack secret", true, "", "bwrap is enough", "mend"},
		{Needs{}, "!process !bwrap", "room run --boundary process", false, "", "mend process", "trial room started"},
		{Needs{GUI: true}, "process gvisor", "room run --boundary vm --desktop", false, "room run --boundary process", "only headless", "known image"},
		{Needs{GUI: true}, "process vm", "room run --boundary vm --desktop", true, "", "hypervisor", "headless"},
		{Needs{Stranger: true}, "process bwrap gvisor", "room run --boundary microvm --stack stranger", false,
			"room run -n untrusted --boundary gvisor" + wary, "has no microvm boundary", "room shares"},
		{Needs{Stranger: true, APIs: true}, "process bwrap !gvisor", "room run --boundary microvm --stack stranger", false,
			"room run -n untrusted --boundary process" + wary, "a virtual machine; all that holds it is your kernel", "gVisor"},
		{Needs{Stranger: true}, "!process", "room run --boundary microvm --stack stranger", false, "", "has no microvm boundary", "Lacks"},
		{Needs{Stranger: true}, "process gvisor !microvm", "room run --boundary microvm --stack stranger", false,
			"room run -n untrusted --boundary gvisor" + wary, "ceiling", "no microvm"},
		{Needs{Stranger: true}, "process microvm vm", "room run --boundary microvm --stack stranger", true, "", "trial room started", "this release"},
		{Needs{Stranger: true}, "process !microvm vm", "room run --boundary microvm --stack stranger", false, "room run --boundary vm --stack stranger", "few devices", "ceiling"},
		{Needs{Stranger: true, GUI: true}, "process microvm", "room run --boundary vm --stack stranger --desktop", false, "room run --boundary microvm --stack stranger", "only headless", "ceiling"},
	} {
		a := Give(c.needs, host(t, c.boundaries))
		all, nearest := fmt.Sprintf("%+v %+v %+v", a, a.Fix, a.Nearest), ""
		if a.Nearest != nil {
			nearest = a.Nearest.Command
		}
		if a.Command != c.command || a.Runnable != c.runnable || nearest != c.nearest || !strings.Contains(all, c.says) || strings.Contains(all, c.omits) ||
			a.Nearest != nil && len(a.Nearest.Lacks) == 0 {
			t.Errorf("%+v\ngot %s", c, all)
		}
	}
}
