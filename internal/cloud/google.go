package cloud

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
)

const (
	googleTokenURL = "https://oauth2.googleapis.com/token"
	googleScope    = "https://www.googleapis.com/auth/cloud-platform"
	googleFileVar  = "GOOGLE_APPLICATION_CREDENTIALS"
)

// GoogleSeed gives a room default credentials that hold only a placeholder. The gate answers their refresh.
var GoogleSeed = policy.Seed{
	Path: ".config/gcloud/application_default_credentials.json",
	JSON: `{"type": "authorized_user", "client_id": "room", "client_secret": "room", "refresh_token": {placeholder}}`,
}

type googleFile struct {
	Type         string `json:"type"`
	Universe     string `json:"universe_domain"`
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
	RefreshToken string `json:"refresh_token"`
	ClientEmail  string `json:"client_email"`
	PrivateKey   string `json:"private_key"`
	// Source is where gcloud gets the identity of an external account.
	Source struct {
		File       string
		Executable struct{ Command string }
	} `json:"credential_source"`
}

// Google finds the user's application default credentials. Google does not replace a refresh token that is used, so the gate
// can share the user's.
func (h Host) Google() (s config.Secret, err error) {
	path, file, err := h.readGoogleFile()
	if err != nil {
		return s, err
	}
	if s.OAuth, err = policy.NewOAuth(googleTokenURL, "", ""); err != nil {
		return s, err
	}
	switch key, _ := pem.Decode([]byte(file.PrivateKey)); {
	case file.Universe != "" && file.Universe != "googleapis.com":
		return s, fmt.Errorf("%s is for another universe than googleapis.com, which room does not follow; bring a token with --secret", path)
	case file.Type == "authorized_user" && file.RefreshToken != "":
		s.From = inFile(path, file.RefreshToken)
		s.ClientSecret = inFile(path, file.ClientSecret)
		s.OAuth.ClientID = file.ClientID
	case file.Type == "service_account" && key != nil && len(key.Bytes) > 0:
		s.From = inFile(path, base64.StdEncoding.EncodeToString(key.Bytes))
		s.OAuth.Flow = policy.SignedAssertion
		s.OAuth.Issuer = file.ClientEmail
		s.OAuth.Scope = googleScope
	default:
		var installed bool
		s.From, installed = h.tool([]string{googleFileVar, "CLOUDSDK_CONFIG"}, "gcloud", "auth", "application-default", "print-access-token")
		s.From.Uses = file.Source.File + " " + file.Source.Executable.Command
		if !installed {
			return s, errors.New("no login or service account's key is in " + path + ", and gcloud is not installed to get a token; " +
				"install it and run gcloud auth application-default login, or export " + googleFileVar)
		}
	}
	return s, nil
}

// readGoogleFile gives no settings if gcloud's own file does not exist.
func (h Host) readGoogleFile() (path string, file googleFile, err error) {
	folder, err := h.place("CLOUDSDK_CONFIG", filepath.Join(h.Home, ".config/gcloud"))
	if err != nil {
		return "", file, err
	}
	if path, err = h.place(googleFileVar, filepath.Join(folder, "application_default_credentials.json")); err != nil {
		return "", file, err
	}
	switch content, err := read(path); {
	case err != nil:
		return "", file, err
	case content == "" && h.Getenv(googleFileVar) != "":
		return "", file, errors.New(googleFileVar + " names a file that is missing or empty; correct it, or unset it")
	case content != "" && json.Unmarshal([]byte(content), &file) != nil:
		return "", file, fmt.Errorf("%s is not the JSON of Google's credentials; run gcloud auth application-default login, or download the key again", path)
	}
	return path, file, nil
}
