package toolchain

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A room is not root, so its apt keeps everything in the home folder. It can then update, search and download.
const aptConf = `Dir::Etc "%[1]s";
Dir::Etc::trusted "/etc/apt/trusted.gpg";
Dir::Etc::trustedparts "/etc/apt/trusted.gpg.d";
Dir::State "%[1]s";
Dir::State::status "/dev/null";
Dir::Cache "%[1]s";
APT::Sandbox::User "root";
`

// askApt asks where the sources are, and copies them without comments and passwords.
func (q *question) askApt(ctx context.Context) error {
	out, err := q.run(ctx, nil, "shell", "LIST", "Dir::Etc::sourcelist/f", "PARTS", "Dir::Etc::sourceparts/d")
	if err != nil {
		return err
	}
	places := map[string]string{}
	for line := range strings.Lines(string(out)) {
		name, path, _ := strings.Cut(strings.TrimSpace(line), "=")
		places[name] = strings.Trim(path, "'")
	}
	var lines, stanzas strings.Builder
	for _, file := range slices.Concat([]string{places["LIST"]}, glob(places["PARTS"], "*.list"), glob(places["PARTS"], "*.sources")) {
		content, err := q.host.read(file)
		if err != nil {
			return err
		}
		if filepath.Ext(file) != ".sources" {
			for line := range strings.Lines(regexp.MustCompile(`#.*`).ReplaceAllString(content, "")) {
				lines.WriteString(q.addApt(line))
			}
			continue
		}
		content = regexp.MustCompile(`(?m)^#.*\n?|\r`).ReplaceAllString(content, "")
		for _, stanza := range regexp.MustCompile(`\n[ \t]*\n`).Split(content, -1) {
			if regexp.MustCompile(`(?mi)^Enabled:\s*(no|false)`).MatchString(stanza) {
				continue
			}
			if stanza = q.addApt(stanza); stanza != "" {
				stanzas.WriteString(stanza + "\n")
			}
		}
	}
	const dir = ".local/share/apt"
	q.answer.Settings = []Setting{
		wholeFile(dir+"/room.conf", fmt.Sprintf(aptConf, filepath.Join(q.host.Home, dir))),
		wholeFile(dir+"/sources.list", lines.String()),
		wholeFile(dir+"/sources.list.d/room.sources", stanzas.String()+"\n"),
	}
	for _, folder := range []string{"apt.conf.d", "preferences.d", "lists/partial", "archives/partial"} { // apt wants them, and ignores dot files
		q.answer.Settings = append(q.answer.Settings, wholeFile(dir+"/"+folder+"/.keep", "\n"))
	}
	q.answer.Env = map[string]string{"APT_CONFIG": filepath.Join(q.host.Home, dir, "room.conf")}
	q.answer.Show = []string{"/etc/apt/trusted.gpg", "/etc/apt/trusted.gpg.d", "/etc/apt/keyrings"}
	return nil
}

// addApt adds the archives of one source, and gives it without passwords, or "" if one is not on the web.
func (q *question) addApt(source string) string {
	found, usable := false, true
	source = regexp.MustCompile(`[\w+]+:/\S+`).ReplaceAllStringFunc(source, func(address string) string {
		if list, ok := strings.CutPrefix(address, "mirror+file:"); ok { // as on cloud images
			content, _ := q.host.read(filepath.Clean(list))
			address = regexp.MustCompile(`(?m)^https?://\S+`).FindString(content)
		}
		address = q.add(address)
		found, usable = true, usable && address != ""
		return address
	})
	if !found || !usable {
		return ""
	}
	// A flat archive's suite means the same without its dot, which the gate would refuse in a path.
	return regexp.MustCompile(`(\s)\./(\s)`).ReplaceAllString(strings.TrimSpace(source)+"\n", "$1/$2")
}
