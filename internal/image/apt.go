package image

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
)

// fallbackSuite is for a host that is not Debian.
const fallbackSuite = "trixie"

// hostSources gives the suite to build, and those of the host's apt sources that are Debian's own. With none, mmdebstrap takes Debian's mirrors.
func hostSources(ctx context.Context, asked string) (suite string, sources []string) {
	release, _ := os.ReadFile("/etc/os-release")
	targets, _ := hostpath.Inherited().Command(ctx, "apt-get", "indextargets", "--format", "$(ORIGIN)|$(REPO_URI)|$(CODENAME)|$(COMPONENT)", "Created-By: Packages").Output()
	return debianSources(string(release), string(targets), asked)
}

func debianSources(release, targets, asked string) (suite string, sources []string) {
	own := ""
	if lines := strings.Fields(strings.ReplaceAll(release, `"`, "")); slices.Contains(lines, "ID=debian") {
		for _, line := range lines {
			if name, ok := strings.CutPrefix(line, "VERSION_CODENAME="); ok {
				own = name
			}
		}
	}
	suite, whole := cmp.Or(asked, own, fallbackSuite), false
	for line := range strings.Lines(targets) {
		f := strings.Split(strings.TrimSpace(line), "|")
		if len(f) != 4 || f[0] != "Debian" || own == "" || !strings.HasPrefix(f[1], "http") {
			continue
		}
		pocket, ok := strings.CutPrefix(f[2], own)
		source := "deb " + f[1] + " " + suite + pocket + " " + f[3]
		if ok && slices.Contains([]string{"", "-updates", "-security"}, pocket) && !slices.Contains(sources, source) {
			sources, whole = append(sources, source), whole || pocket == "" && f[3] == "main"
		}
	}
	if !whole {
		return suite, nil
	}
	return suite, sources
}

// aptProxies gives apt's own as variables, since mmdebstrap reads none of apt's settings.
func aptProxies(ctx context.Context) (env []string) {
	for _, scheme := range []string{"http", "https"} {
		proxy, _ := hostpath.Inherited().Command(ctx, "apt-config", "dump", "--format", "%v", "--no-empty", "Acquire::"+scheme+"::Proxy").Output()
		if strings.Count(string(proxy), "://") == 1 {
			env = append(env, scheme+"_proxy="+string(proxy))
		}
	}
	return env
}
