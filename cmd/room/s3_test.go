//go:build linux

package main

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// The AWS command line talks to SeaweedFS, which checks signatures. The mock in between only adds TLS.
func TestTheAWSCommandLineUsesS3WithoutItsKey(t *testing.T) {
	lab.Need(t, "aws", "curl", "bwrap")
	if _, err := exec.LookPath("weed"); err != nil {
		lab.Missing(t, "weed is not on PATH; it is in conda-forge's seaweedfs")
	}
	t.Parallel()
	const keyID, key, endpoint = "MADEUPKEYID", "made-up-secret-key", "http://127.0.0.1:18333"
	u := lab.NewUser(t)
	identities := u.Write("../s3/identities.json", `{"identities": [{"name": "test", "actions": ["Admin", "Read", "List", "Write"],
		"credentials": [{"accessKey": "`+keyID+`", "secretKey": "`+key+`"}]}]}`)
	// It makes sockets at fixed paths in /tmp, so it gets one of its own.
	server := u.Command("bwrap", "--dev-bind", "/", "/", "--tmpfs", "/tmp", "--bind", lab.Dir(), lab.Dir(), "--unshare-pid", "--die-with-parent",
		"weed", "server", "-master.peers", "none", "-master.electionTimeout", "500ms", "-dir", u.Home+"/s3", "-ip", "127.0.0.1", "-master.volumeSizeLimitMB", "64", "-volume.max", "100", "-volume.minFreeSpace", "0",
		"-s3", "-s3.port", "18333", "-s3.config", identities)
	server.Dir = u.Home + "/s3"
	runtime.LockOSThread() // its parent is a thread, and other tests end those that they borrow
	defer runtime.UnlockOSThread()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = server.Process.Kill(), server.Wait() }()
	outside := func(args ...string) lab.Result {
		return u.Try(append([]string{"curl", "-fsS", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", keyID + ":" + key, "-H", "X-Amz-Content-Sha256: UNSIGNED-PAYLOAD"}, args...)...)
	}
	lab.Eventually(t, "the S3 server", func() bool { return outside("-X", "PUT", endpoint+"/work").Status == 0 })
	outside("-X", "PUT", endpoint+"/private")
	lab.Eventually(t, "its storage", func() bool { return outside("-X", "PUT", "-d", "canary", endpoint+"/private/x").Status == 0 })

	target, _ := url.Parse(endpoint)
	mock := u.Mock(&httputil.ReverseProxy{Rewrite: func(p *httputil.ProxyRequest) { p.SetURL(target); p.Out.Host = p.In.Host }, Transport: &http.Transport{DisableCompression: true}})
	u.Write("../.config/room/config.toml", `[secrets.cloud]
from = "env:KEYS"
routes = ["s3.example.com/work/**"]
aws = { services = ["s3"], region = "eu-west-1" }`)
	run := func(key, script string) lab.Result {
		return u.Try("env", `KEYS={"Version": 1, "AccessKeyId": "`+keyID+`", "SecretAccessKey": "`+key+`"}`, "room", "run", "-q", "--secret", "cloud",
			"--connect-to", "s3.example.com:443="+mock.Addr, "--env", "AWS_EC2_METADATA_DISABLED=true",
			"--env", "PATH=/usr/local/bin:/usr/bin:/bin", "sh", "-ec", `aws() { command aws --endpoint-url https://s3.example.com "$@"; }; `+script)
	}
	got := run(key, `env; name="s3://work/a b/é+&=%(1).bin"; head -c 20000000 /dev/urandom > big
		aws s3 cp --quiet big "$name"; aws s3 cp --quiet "$name" back; cmp big back; aws s3 ls "s3://work/a b/"
		echo small | gzip > small; aws s3 cp --quiet --content-encoding gzip small s3://work/small
		curl -fsS "$(aws s3 presign s3://work/small)" | gzip -dcf
		aws s3 rm "$name"`)
	if got.Status != 0 || !strings.Contains(got.Stdout, "20000000 é+&=%(1).bin\nsmall\ndelete:") || strings.Contains(got.Stdout, key) || strings.Contains(mock.Seen(), "room-placeholder") {
		t.Errorf("%+v", got)
	}
	if got := run("made-up-wrong-key", "aws s3 ls s3://work"); !strings.Contains(got.Stderr, "SignatureDoesNotMatch") {
		t.Errorf("with a wrong key: %+v", got)
	}
	got = run(key, `aws s3 cp s3://private/x - || :; aws s3api copy-object --copy-source private/x --bucket work --key x || :`)
	if strings.Contains(got.Stdout, "canary") || outside(endpoint+"/work/x").Status == 0 || !strings.Contains(got.Stderr, "aws.any_operation") {
		t.Errorf("beyond its routes: %+v", got)
	}
}
