package secret

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
)

// A script stands in for the security command of macOS.
func TestALoginIsReadFromTheKeychainBeforeItsFile(t *testing.T) {
	const inFile = `{"a": {"token": "from-file"}}`
	for _, c := range []struct{ answer, file, want string }{
		{`echo '{"a": {"token": "from-item"}}'`, inFile, "from-item"},
		{`echo 7b2261223a7b22746f6b656e223a22686578227d7d`, "", "hex"},
		{`echo alone`, "", "alone"},
		{`exit 44`, inFile, "from-file"},
		{`exit 44`, "", "has no login"},
		{`exit 36`, inFile, "from-file"},
		{`exit 36`, "", "security unlock-keychain"},
	} {
		dir := t.TempDir()
		item := KeychainItem{filepath.Join(dir, "security"), serviceFor("Agent", "/Users/u/.claude-work"), "u"}
		login := &Login{Program: "agent", Path: filepath.Join(dir, "login"), Token: "a.token", Keychain: item}
		script := "#!/bin/sh\ntest \"$*\" = 'find-generic-password -w -s Agent-87169a1d -a u' || exit 2\n" + c.answer
		if err := os.WriteFile(item.tool, []byte(script), 0o700); err != nil {
			t.Fatal(err)
		}
		if c.file != "" {
			if err := os.WriteFile(login.Path, []byte(c.file), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if token, err := login.Access(); token.Reveal() != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v: got %q, %v", c, token.Reveal(), err)
		}
	}
}

func TestRequestsCannotKeepTheKeychainAsking(t *testing.T) {
	for _, answer := range []string{"exit 36", `echo '{"token": "made-up", "end": 1}'`} {
		synctest.Test(t, func(t *testing.T) {
			tool := filepath.Join(t.TempDir(), "security")
			if err := os.WriteFile(tool, []byte("#!/bin/sh\necho >> \"$0.runs\"\n"+answer), 0o700); err != nil {
				t.Fatal(err)
			}
			login := &Login{Path: tool + ".none", Token: "token", Expires: "end", Keychain: KeychainItem{tool: tool, service: "Agent"}}
			for range 5 {
				if _, err := login.Access(); err == nil {
					t.Errorf("%s gives a token", answer)
				}
			}
			if runs, _ := os.ReadFile(tool + ".runs"); len(runs) != 1 {
				t.Errorf("%s: it was asked %d times", answer, len(runs))
			}
		})
	}
}

func TestOnlyTheNamedClaimsLeaveALogin(t *testing.T) {
	claims := base64.RawURLEncoding.EncodeToString([]byte(`{"email": "a@example.com", "x.y/auth": {"plan": "team", "id": 1}, "other": {"id": 2}}`))
	login := &Login{Path: filepath.Join(t.TempDir(), "login")}
	if err := os.WriteFile(login.Path, []byte(`{"id": "e30.`+claims+`.made-up"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := login.Claims("id", []string{"plan"}); got != `{"x.y/auth":{"plan":"team"}}` {
		t.Errorf("got %s", got)
	}
}
