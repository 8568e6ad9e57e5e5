package cloud

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/secret"
)

// A Profile is the settings of one AWS profile, by name.
type Profile map[string]ProfileSetting

// A ProfileSetting is a value, and the file that has it.
type ProfileSetting struct{ Value, File string }

func (s ProfileSetting) source() secret.Source { return inFile(s.File, s.Value) }

// AWSProfile reads a profile from both of its files. With no name, that is the one in AWS_PROFILE, or else the default one.
func (h Host) AWSProfile(name string) (Profile, error) {
	name = cmp.Or(name, h.Getenv("AWS_PROFILE"), "default")
	profile := Profile{}
	for _, file := range []struct{ variable, name, prefix string }{
		{"AWS_CONFIG_FILE", "config", "profile "},
		{"AWS_SHARED_CREDENTIALS_FILE", "credentials", ""},
	} {
		path, err := h.place(file.variable, filepath.Join(h.Home, ".aws", file.name))
		if err != nil {
			return nil, err
		}
		content, err := read(path)
		if err != nil {
			return nil, err
		}
		isWanted := func(section string) bool { return section == file.prefix+name || section == name && name == "default" }
		for key, value := range parseINI(content, isWanted) {
			profile[key] = ProfileSetting{value, path}
		}
	}
	return profile, nil
}

// parseINI gives the settings of the wanted sections. It passes over those that are indented below another, which are one service's.
func parseINI(content string, isWanted func(section string) bool) map[string]string {
	settings := map[string]string{}
	wanted := false
	parentIndent := -1
	for _, line := range strings.FieldsFunc(content, func(r rune) bool { return r == '\n' || r == '\r' }) {
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		line = withoutComment(line)
		key, value, assigns := strings.Cut(line, "=")
		switch {
		case strings.HasPrefix(line, "["):
			section, _, _ := strings.Cut(line[1:], "]")
			wanted = isWanted(strings.Join(strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(section)), " "))
			parentIndent = -1
		case !wanted || !assigns || parentIndent >= 0 && indent > parentIndent:
		case strings.TrimSpace(value) == "":
			parentIndent = indent
		default:
			settings[strings.ToLower(strings.TrimSpace(key))] = strings.TrimSpace(value)
			parentIndent = -1
		}
	}
	return settings
}

func withoutComment(line string) string {
	line = " " + line
	for _, start := range []string{" #", " ;", "\t#", "\t;"} {
		line, _, _ = strings.Cut(line, start)
	}
	return strings.TrimSpace(line)
}

// AWS finds the keys that sign for the user. As in the SDK that the agents use, a profile that is named beats keys in variables.
func (h Host) AWS(profileName string) (config.Secret, error) {
	profileName = cmp.Or(profileName, h.Getenv("AWS_PROFILE"))
	if profileName == "" && h.Getenv("AWS_ACCESS_KEY_ID") != "" {
		return h.awsVariables()
	}
	profile, err := h.AWSProfile(profileName)
	if err != nil {
		return config.Secret{}, err
	}
	keyID, key, process := profile["aws_access_key_id"], profile["aws_secret_access_key"], profile["credential_process"]
	switch {
	case profileName != "" && len(profile) == 0:
		return config.Secret{}, fmt.Errorf("there is no AWS profile %.80q; correct the name, or make it with aws configure", profileName)
	case profile["role_arn"].Value != "":
	case keyID.Value != "" && key.Value != "":
		return config.Secret{From: key.source(), KeyID: keyID.source(), SessionToken: profile["aws_session_token"].source()}, nil
	case process.Value != "":
		return config.Secret{From: Script(process.Value)}, nil
	}
	words := []string{"aws", "configure", "export-credentials"}
	if profileName != "" {
		words = append(words, "--profile", profileName)
	}
	source, installed := h.tool([]string{"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"}, words...)
	if !installed {
		return config.Secret{}, errors.New("no AWS keys are in a variable or in the profile, and aws is not installed to get any; install it and log in, or export AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	source.Uses, err = h.usedBy(profile)
	return config.Secret{From: source}, err
}

// usedBy gives the commands and files from which aws gets keys for a profile, and for those whose keys assume its role.
func (h Host) usedBy(profile Profile) (used string, err error) {
	seen := map[string]bool{"": true}
	for {
		used += " " + profile["credential_process"].Value + " " + profile["web_identity_token_file"].Value
		next := profile["source_profile"].Value
		if seen[next] {
			return used, nil
		}
		seen[next] = true
		if profile, err = h.AWSProfile(next); err != nil {
			return "", err
		}
	}
}

func (h Host) awsVariables() (config.Secret, error) {
	if h.Getenv("AWS_SECRET_ACCESS_KEY") == "" {
		return config.Secret{}, errors.New("AWS_ACCESS_KEY_ID is set without AWS_SECRET_ACCESS_KEY; export both")
	}
	s := config.Secret{From: h.SourceOf("AWS_SECRET_ACCESS_KEY"), KeyID: h.SourceOf("AWS_ACCESS_KEY_ID")}
	if h.Getenv("AWS_SESSION_TOKEN") != "" {
		s.SessionToken = h.SourceOf("AWS_SESSION_TOKEN")
	}
	return s, nil
}
