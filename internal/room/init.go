package room

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/screen"
)

// The files that show which ecosystems a project downloads from.
var ecosystems = []struct{ preset, signs string }{
	{"@go", "go.mod go.work"},
	{"@npm", "package.json deno.json deno.jsonc"},
	{"@pypi", "pyproject.toml requirements*.txt setup.py setup.cfg Pipfile"},
	{"@cargo", "Cargo.toml"},
	{"@maven", "pom.xml build.gradle build.gradle.kts settings.gradle settings.gradle.kts build.sbt"},
}

// The files that show a dev server, and its usual port.
var devServers = []struct{ port, signs string }{
	{"5173", "vite.config.*"}, {"3000", "next.config.* nuxt.config.*"}, {"4321", "astro.config.*"}, {"4200", "angular.json"}, {"8000", "manage.py"},
}

// Folders whose manifests are not the project's own.
var notOwn = strings.Fields("node_modules vendor third_party testdata fixtures target build dist venv")

// A Finding is a preset that a project seems to need.
type Finding struct {
	Preset string `json:"preset"`
	Sign   string `json:"sign"` // the file that shows it
}

// Init writes a first file for the project. It replaces none, and trusts nothing.
func (p Place) Init(ctx context.Context) (file string, found []Finding, err error) {
	generated := screen.GeneratedSources(ctx, p.Project)
	err = inDir(p.Project.Root, func(dir *safefs.Dir) error {
		names := topFiles(dir)
		for _, e := range ecosystems {
			if sign := firstSign(names, e.signs); sign != "" {
				found = append(found, Finding{e.preset, sign})
			}
		}
		f, err := dir.Create(config.ProjectFile, 0o666)
		if err != nil {
			return err
		}
		_, err = f.WriteString(firstFile(found, names, generated))
		if err = cmp.Or(err, f.Close()); err != nil {
			_ = dir.Remove(config.ProjectFile)
		}
		return err
	})
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s exists already and is left as it is; edit it, or see what it does with %s", filepath.Join(p.Project.Root, config.ProjectFile), p.ProjectCommand("config"))
	} else if err != nil {
		err = fmt.Errorf("%w; check that you can write to the project", err)
	}
	return filepath.Join(p.Project.Root, config.ProjectFile), found, err
}

// topFiles lists the files of a project's first levels, the highest first, which is deep enough for a monorepo's packages.
func topFiles(dir *safefs.Dir) (files []string) {
	const levels, mostFolders = 3, 2000
	folders := []string{"."}
	for i := 0; i < len(folders) && i < mostFolders; i++ {
		entries, _ := dir.Glance(folders[i]) // one that cannot be read shows nothing
		slices.SortFunc(entries, func(a, b safefs.Entry) int { return strings.Compare(a.Name, b.Name) })
		for _, e := range entries {
			if name := path.Join(folders[i], e.Name); !e.Mode.IsDir() {
				files = append(files, name)
			} else if strings.Count(name, "/") < levels-1 && e.Name[0] != '.' && !slices.Contains(notOwn, e.Name) {
				folders = append(folders, name)
			}
		}
	}
	return files
}

func firstSign(names []string, signs string) string {
	for _, name := range names {
		for glob := range strings.FieldsSeq(signs) {
			if ok, _ := path.Match(glob, path.Base(name)); ok { // the tables' globs are valid
				return name
			}
		}
	}
	return ""
}

func firstFile(found []Finding, names, generated []string) string {
	var b strings.Builder
	b.WriteString("# What rooms of this project get. Until you run room trust, only deny and hide hold.\nallow = [\n")
	for _, f := range found {
		fmt.Fprintf(&b, "  %q, # %s\n", f.Preset, text.Line(f.Sign))
	}
	port := "3000"
	for _, server := range slices.Backward(devServers) {
		if firstSign(names, server.signs) != "" {
			port = server.port
		}
	}
	b.WriteString(`  # "@github",
  # "GET docs.example.com/**",
]

`)
	if len(generated) == 0 {
		b.WriteString("# include = [\"src/gen\"]  # ignored files to bring into the room\n")
	} else {
		b.WriteString("# Git ignores these, so they would stay out. They look like generated sources; drop any that holds a secret.\ninclude = [\n")
		for _, glob := range generated {
			fmt.Fprintf(&b, "  %q,\n", glob)
		}
		b.WriteString("]\n\n")
	}
	fmt.Fprintf(&b, `# hide = ["certs/*.key"]  # untracked files to keep out of the room
# publish = [%s]        # a server in the room, for your browser
# host_ports = [5432]     # a service on this machine, for the room
`, port)
	return b.String()
}
