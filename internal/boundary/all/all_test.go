//go:build !windows && !aswindows

package all

import (
	"strings"
	"testing"

	"github.com/agent-room/room/internal/boundary"
)

func TestEveryNameHasTraitsAndABackEnd(t *testing.T) {
	for _, name := range Names() {
		if _, ok := traits[name]; !ok || backEnds[name] == nil {
			t.Errorf("%s lacks its traits or its back end", name)
		}
	}
	if len(backEnds) != len(Names()) {
		t.Errorf("there are %d back ends for the names %q", len(backEnds), Names())
	}
}

// Settings go by the traits to leave out what a file asks of another boundary, so the two have to agree.
func TestABackEndTakesTheOptionsThatItsTraitsPromise(t *testing.T) {
	for _, name := range Names() {
		has := Traits(name)
		for _, c := range []struct {
			flag  boundary.Flag
			set   func(*boundary.Options)
			taken bool
		}{
			{boundary.FlagImage, func(o *boundary.Options) { o.Image = "tools" }, has.OCIImage || has.Machine},
			{boundary.FlagEngine, func(o *boundary.Options) { o.Engine = "docker" }, has.Engine},
			{boundary.FlagRuntime, func(o *boundary.Options) { o.Runtime = "kata" }, has.Engine || has.Cluster},
			{boundary.FlagVMM, func(o *boundary.Options) { o.VMM = "qemu" }, has.Machine},
			{boundary.FlagDisk, func(o *boundary.Options) { o.Disk = 1 << 30 }, has.Copies},
			{boundary.FlagDesktop, func(o *boundary.Options) { o.Desktop = true }, has.Desktop},
			{boundary.FlagNamespace, func(o *boundary.Options) { o.Namespace = "team" }, has.Cluster},
			{boundary.FlagCarrierImage, func(o *boundary.Options) { o.CarrierImage = "busybox" }, has.Cluster},
			{"--workspace", func(o *boundary.Options) { o.EditsProject = true }, !has.Copies},
		} {
			options := boundary.Options{Selection: boundary.Selection{Boundary: name}, Nested: has.Root}
			c.set(&options)
			_, err := Configure(options)
			if (err == nil) != c.taken || err != nil && !strings.Contains(err.Error(), string(c.flag)) {
				t.Errorf("%s with %s: %v", name, c.flag, err)
			}
		}
	}
}
