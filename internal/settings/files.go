package settings

import (
	"errors"
	"fmt"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
)

// A file is a configuration file with its values parsed.
type file struct {
	config.File
	values []Value
}

// A malformed is a mistake that stops every run even if its value is left out, since the file may have meant to deny
// something. Only a mistake that does not depend on the machine is one.
type malformed struct{ error }

// UserSecrets checks the user's file, and returns the secrets that it defines.
func UserSecrets(home string) (config.Secrets, error) {
	f, err := readUser(Place{Home: home}.alone())
	return f.Secrets, err
}

// alone is the Input for reading a file when there is no run.
func (p Place) alone() Input {
	return Input{Place: p, LookupEnv: func(string) (string, bool) { return "", false }}
}

func readUser(in Input) (file, error) {
	loaded, err := config.LoadUser(in.Home, schema())
	if err != nil {
		return file{}, err
	}
	return parseFile(in, loaded, FromUser)
}

func readProject(in Input) (file, error) {
	loaded, err := config.LoadProject(in.Root, schema())
	if err != nil {
		return file{}, err
	}
	return parseFile(in, loaded, FromProject)
}

func parseFile(in Input, loaded config.File, origin Origin) (file, error) {
	f := file{File: loaded}
	in.imports = loaded.Imports
	for _, entry := range loaded.Entries {
		v := Value{Key: entry.Key, Text: entry.Value, Line: entry.Line, Origin: origin, File: loaded.Path, row: rowOfKey(entry.Key)}
		v = v.parse(in, loaded.Secrets)
		if errors.As(v.mistake, new(malformed)) {
			return file{}, v.locate(v.mistake)
		}
		if v.Text == "" && v.Key != config.SecretsKey {
			return file{}, v.locate(errors.New("it is empty; give a value, or drop it"))
		}
		f.values = append(f.values, v)
	}
	return f, nil
}

// files are what the two files ask for, less what a project never gets.
type files struct {
	Sources
	secrets     config.Secrets // of the user's file
	projectData []byte         // the bytes that Trust is about
}

// readFiles reads the user's file and the project's. The stranger stack does not even read the project's.
func readFiles(in Input, stack policy.Stack) (files, error) {
	user, err := readUser(in)
	if err != nil {
		return files{}, err
	}
	f := files{
		Sources: Sources{UserFile: user.Path, Trust: NoFile, Values: append(user.values, projectSecrets(in, user)...), dir: in.Dir},
		secrets: user.Secrets,
	}
	if stack == policy.Stranger {
		return f, nil
	}
	project, err := readProject(in)
	if err != nil {
		return files{}, err
	}
	if err := checkGlobCount(project.values); err != nil {
		return files{}, err
	}
	for _, v := range project.values {
		v.LeftOut = whyNeverGranted(raw{Value: v, in: in, secrets: user.Secrets})
		v.announce = !v.holds()
		f.Values = append(f.Values, v)
	}
	f.ProjectFile = project.Path
	f.projectData = project.Data
	f.Trust, err = in.trustIn(project.Data)
	return f, err
}

// whyNeverGranted says why not even a trusted project gets a value, or returns "". Each such value would bring the
// project a secret, steer one, or run a program outside the room.
func whyNeverGranted(r raw) string {
	switch {
	case r.row.project == never && r.row.whyNever == "":
		return "only your own file and a flag set it"
	case r.row.project == never:
		return r.row.whyNever
	case r.row.except != nil:
		return r.row.except(r)
	}
	return ""
}

// checkGlobCount limits a project's hide globs, which need no trust and are each tried on every file at every start.
func checkGlobCount(project []Value) error {
	const most = 1000
	count := 0
	for _, v := range project {
		if v.Key != keyHide {
			continue
		}
		count += alternatives(v.Text)
		if count > most {
			return fmt.Errorf("%s: line %d: with their braces spelled out, hide has over %d globs, which would hold up every start; shorten it with wildcards", v.File, v.Line, most)
		}
	}
	return nil
}
