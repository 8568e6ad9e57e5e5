package layout

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// TestArchitectureNamesEveryPackage holds the section "Packages" of docs/architecture.md to the folders of internal.
// The first column of its tables lists the packages, and "lab/..." stands for lab and all below it.
func TestArchitectureNamesEveryPackage(t *testing.T) {
	_, section, _ := strings.Cut(readPage(t, "../../docs/architecture.md"), "\n## Packages\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var listed []string
	for _, cell := range submatches("(?m)^\\| (`[^|]*)\\|", section) {
		listed = append(listed, submatches("`([^`]+)`", cell)...)
	}
	var drawn []string
	for _, picture := range submatches("(?s)```\n(.*?)```", section) {
		drawn = append(drawn, submatches(`([a-z][a-z/]*)`, picture)...)
	}

	packages := internalPackages(t)
	for _, pkg := range packages {
		if !slices.ContainsFunc(listed, func(name string) bool { return namesPackage(name, pkg) }) {
			t.Errorf("docs/architecture.md lacks the package %s; add it to a table under Packages", pkg)
		}
	}
	for _, name := range slices.Concat(listed, drawn) {
		exists := slices.ContainsFunc(packages, func(pkg string) bool { return namesPackage(name, pkg) })
		if !exists && name != "cmd/room" {
			t.Errorf("docs/architecture.md names %s, which is no package in internal", name)
		}
	}
}

func namesPackage(name, pkg string) bool {
	top, withAllBelow := strings.CutSuffix(name, "/...")
	return pkg == top || withAllBelow && strings.HasPrefix(pkg, top+"/")
}

// internalPackages lists the folders with Go files, relative to internal.
func internalPackages(t *testing.T) []string {
	t.Helper()
	var packages []string
	err := fs.WalkDir(os.DirFS("../../internal"), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "testdata":
			return fs.SkipDir
		case strings.HasSuffix(path, ".go"):
			packages = append(packages, filepath.ToSlash(filepath.Dir(path)))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(packages)
	return slices.Compact(packages)
}

// TestDocsLeadSomewhere checks that each relative link in the docs has its file and heading, and that each path
// in backquotes that starts with internal/ or cmd/ exists.
func TestDocsLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md") // the pattern is valid
	for _, page := range append(pages, "../../README.md", "../../CONTRIBUTING.md", "../../CHANGELOG.md") {
		markdown := readPage(t, page)
		for _, link := range submatches(`\]\(([^):]+)\)`, markdown) {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, link)
			} else if anchor != "" && !slices.Contains(anchors(readPage(t, target)), anchor) {
				t.Errorf("%s links to %s, which has no such heading", page, link)
			}
		}
		for _, path := range submatches("`((?:internal|cmd)/[^` ]*)`", markdown) {
			if found, _ := filepath.Glob(filepath.Join("../..", path)); len(found) == 0 {
				t.Errorf("%s names %s, which does not exist", page, path)
			}
		}
	}
}

// anchors returns the names by which links lead to a page's headings.
func anchors(markdown string) []string {
	punctuation := regexp.MustCompile(`[^a-z0-9 -]`)
	var names []string
	for _, heading := range submatches(`(?m)^#+ (.*)$`, markdown) {
		words := punctuation.ReplaceAllString(strings.ToLower(heading), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

// submatches returns the first group of each match of pattern in text.
func submatches(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func readPage(t *testing.T, path string) string {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}
