//go:build linux

package main

import (
	"bytes"
	"crypto"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

const (
	bedrockHost   = "bedrock-runtime.eu-west-1.amazonaws.com"
	vertexHost    = "europe-west4-aiplatform.googleapis.com"
	asSession     = "X-Amz-Security-Token: "
	awsFile       = ".aws/credentials"
	awsProfile    = "[work]\naws_access_key_id = AKIDEXAMPLE\naws_secret_access_key = " + madeUpRefresh + "\naws_session_token = " + madeUpKey + "\n"
	googleFile    = ".config/gcloud/application_default_credentials.json"
	googleLogin   = `{"type": "authorized_user", "client_id": "gcloud", "client_secret": "not-so-secret", "refresh_token": "` + madeUpRefresh + `"}`
	azureProvider = "model_provider = 'azure'\n[model_providers.azure]\nname = 'Azure'\nbase_url = 'https://team.openai.azure.com/openai'\nquery_params.api-version = '2025-04-01-preview'\n"
)

var serviceAccountKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, _ := rsa.GenerateKey(rand.Reader, 2048)
	return key
})

func serviceAccount() string {
	der, _ := x509.MarshalPKCS8PrivateKey(serviceAccountKey())
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
	return `{"type": "service_account", "client_email": "robot@example.com", "private_key": ` + quoted(string(key)) + `}`
}

func TestAgentsFixABugThroughACloud(t *testing.T) {
	words := strings.Fields
	model := func(name string) string { return ` OPENCODE_CONFIG_CONTENT={"model":"` + name + `"}` }
	const (
		bedrock = "AWS_REGION=eu-west-1 AWS_PROFILE=work"
		vertex  = "GOOGLE_CLOUD_PROJECT=team GOOGLE_CLOUD_LOCATION=europe-west4"
		claude  = "CLAUDE_CODE_USE_VERTEX=1 ANTHROPIC_VERTEX_PROJECT_ID=team"
		foundry = "CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_RESOURCE=team"
	)
	for _, l := range []login{
		{agent: "claude", name: "bedrock", host: bedrockHost, header: asSession, env: words(bedrock + " CLAUDE_CODE_USE_BEDROCK=1"), file: awsFile, content: awsProfile},
		{agent: "claude", name: "bedrock-arn", host: bedrockHost, header: asSession, file: awsFile, content: awsProfile, sends: "profile%2Fabc/invoke",
			env: words(bedrock + " CLAUDE_CODE_USE_BEDROCK=1 ANTHROPIC_MODEL=arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc")},
		{agent: "claude", name: "bedrock-key", host: bedrockHost, header: asBearer, env: words("CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=eu-west-1 AWS_BEARER_TOKEN_BEDROCK=" + madeUpKey)},
		{agent: "claude", name: "vertex", host: vertexHost, header: asBearer, env: words(claude + " CLOUD_ML_REGION=europe-west4"), file: googleFile, content: googleLogin},
		{agent: "claude", name: "vertex-robot", host: "aiplatform.googleapis.com", header: asBearer, env: words(claude + " CLOUD_ML_REGION=global"), file: googleFile, content: serviceAccount()},
		{agent: "claude", name: "foundry", host: "team.services.ai.azure.com", header: "X-Api-Key: ", env: words(foundry + " ANTHROPIC_FOUNDRY_API_KEY=" + madeUpKey)},
		{agent: "claude", name: "foundry-robot", host: "team.services.ai.azure.com", header: asBearer,
			env: words(foundry + " AZURE_TENANT_ID=tenant AZURE_CLIENT_ID=robot AZURE_CLIENT_SECRET=" + madeUpRefresh)},

		{agent: "codex", name: "azure", host: "team.openai.azure.com", header: asBearer, env: words("TEAM_KEY=" + madeUpKey),
			file: ".codex/config.toml", content: azureProvider + "env_key = 'TEAM_KEY'", sends: "/openai/responses?api-version=2025-04-01-preview"},

		{agent: "gemini", name: "vertex", host: vertexHost, header: asBearer, env: words(vertex + " GOOGLE_GENAI_USE_VERTEXAI=true"), file: googleFile, content: googleLogin},
		{agent: "gemini", name: "express", host: "aiplatform.googleapis.com", header: "X-Goog-Api-Key: ", env: words("GOOGLE_GENAI_USE_VERTEXAI=true GOOGLE_API_KEY=" + madeUpKey)},

		{agent: "opencode", name: "bedrock", host: bedrockHost, header: asSession, env: words(bedrock + model("amazon-bedrock/eu.anthropic.claude-haiku-5-5")), file: awsFile, content: awsProfile},
		{agent: "opencode", name: "vertex", host: vertexHost, header: asBearer, env: words(vertex + model("google-vertex/gemini-3.1-flash-lite")), file: googleFile, content: googleLogin},
		{agent: "opencode", name: "vertex-claude", host: vertexHost, header: asBearer, env: words(vertex + model("google-vertex-anthropic/claude-opus-4-7@default")), file: googleFile, content: googleLogin},
		{agent: "opencode", name: "azure", host: "team.openai.azure.com", header: "Api-Key: ", env: words("AZURE_RESOURCE_NAME=team AZURE_API_KEY=" + madeUpKey + model("azure/gpt-5.4-mini"))},
	} {
		if l.isSlow() && !*lab.Every {
			continue
		}
		t.Run(l.String(), func(t *testing.T) {
			c := newAgentTrial(t, l)
			c.run = slices.Insert(c.run, 2, "--mount", lab.StandIns()) // a cloud's SDK may run its tool
			c.turn(t, c.once, "fix the walrus bug")
			c.check(t)
		})
	}
}

// handleClouds adds what the clouds have beside the vendors' APIs.
func handleClouds(mux *http.ServeMux, v *vendor) {
	issue := func(isValid func(form url.Values) bool) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.ParseForm() == nil && isValid(r.PostForm) {
				fmt.Fprintf(w, `{"access_token": %q, "expires_in": 3600}`, madeUpKey)
			}
		}
	}
	mux.Handle("POST oauth2.googleapis.com/token", issue(func(form url.Values) bool {
		return form.Get("refresh_token") == madeUpRefresh || isServiceAccounts(form.Get("assertion"))
	}))
	mux.Handle("POST login.microsoftonline.com/tenant/oauth2/v2.0/token", issue(func(form url.Values) bool {
		return form.Encode() == "client_id=robot&client_secret="+madeUpRefresh+"&grant_type=client_credentials&scope=https%3A%2F%2Fcognitiveservices.azure.com%2F.default"
	}))
	mux.HandleFunc(bedrockHost+"/", v.bedrock)
	mux.HandleFunc("bedrock.eu-west-1.amazonaws.com/", v.bedrock)
}

func isServiceAccounts(assertion string) bool {
	parts := strings.Split(assertion, ".")
	if len(parts) != 3 {
		return false
	}
	claims, _ := base64.RawURLEncoding.DecodeString(parts[1])
	signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
	sum := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	return rsa.VerifyPKCS1v15(&serviceAccountKey().PublicKey, crypto.SHA256, sum[:], signature) == nil &&
		bytes.Contains(claims, []byte(`"iss":"robot@example.com"`)) && bytes.Contains(claims, []byte(`"aud":"https://oauth2.googleapis.com/token"`))
}

// bedrock answers only a request with the user's API key or signature.
func (v *vendor) bedrock(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body)
	if r.Header.Get("Authorization") != "Bearer "+madeUpKey && !isSigned(r, data) {
		http.Error(w, `{"message": "the signature does not match"}`, http.StatusForbidden)
		return
	}
	body := string(data)
	v.note(body)
	w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
	switch {
	case strings.HasSuffix(r.URL.Path, "/invoke-with-response-stream"):
		for _, event := range v.anthropic(body) {
			writeAWSEvent(w, "chunk", `{"bytes":"`+base64.StdEncoding.EncodeToString([]byte(event))+`"}`)
		}
	case strings.HasSuffix(r.URL.Path, "/converse-stream"):
		v.converse(w, body)
	default:
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"inferenceProfileSummaries": []}`)
	}
}

func (v *vendor) converse(w io.Writer, body string) {
	delta, stop := `{"text":"`+finalAnswer+`"}`, "end_turn"
	if tool, arguments := v.call(body); tool != "" && !strings.Contains(body, `"toolResult"`) {
		writeAWSEvent(w, "contentBlockStart", `{"contentBlockIndex":0,"start":{"toolUse":{"toolUseId":"call_1","name":"`+tool+`"}}}`)
		delta, stop = `{"toolUse":{"input":`+quoted(arguments)+`}}`, "tool_use"
	}
	writeAWSEvent(w, "contentBlockDelta", `{"contentBlockIndex":0,"delta":`+delta+`}`)
	writeAWSEvent(w, "contentBlockStop", `{"contentBlockIndex":0}`)
	writeAWSEvent(w, "messageStop", `{"stopReason":"`+stop+`"}`)
	writeAWSEvent(w, "metadata", `{"usage":{"inputTokens":1,"outputTokens":1,"totalTokens":2}}`)
}

// writeAWSEvent writes one message of an event stream.
func writeAWSEvent(w io.Writer, kind, payload string) {
	const stringType, framing = 7, 16
	var headers []byte
	for name, value := range map[string]string{":message-type": "event", ":event-type": kind, ":content-type": "application/json"} {
		headers = append(append(headers, byte(len(name))), name...)
		headers = append(append(headers, stringType, 0, byte(len(value))), value...)
	}
	message := binary.BigEndian.AppendUint32(nil, uint32(framing+len(headers)+len(payload)))
	message = binary.BigEndian.AppendUint32(message, uint32(len(headers)))
	message = binary.BigEndian.AppendUint32(message, crc32.ChecksumIEEE(message))
	message = append(append(message, headers...), payload...)
	_, _ = w.Write(binary.BigEndian.AppendUint32(message, crc32.ChecksumIEEE(message)))
}

// isSigned checks Signature Version 4 as AWS documents it, without the library that the gate signs with.
func isSigned(r *http.Request, body []byte) bool {
	parts := regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/(\d+/eu-west-1/bedrock/aws4_request), SignedHeaders=(\S+), Signature=(\w+)$`).
		FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil {
		return false
	}
	scope, names, signature := parts[1], parts[2], parts[3]
	path := strings.ReplaceAll(url.QueryEscape(r.URL.EscapedPath()), "%2F", "/")
	lines := []string{r.Method, path, r.URL.Query().Encode()}
	headers := r.Header.Clone()
	headers.Set("Host", r.Host)
	for name := range strings.SplitSeq(names, ";") {
		lines = append(lines, name+":"+strings.Join(strings.Fields(strings.Join(headers.Values(name), ",")), " "))
	}
	lines = append(lines, "", names, fmt.Sprintf("%x", sha256.Sum256(body)))
	signed := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), scope, sha256.Sum256([]byte(strings.Join(lines, "\n"))))
	key := []byte("AWS4" + madeUpRefresh)
	for _, part := range append(strings.Split(scope, "/"), signed) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return fmt.Sprintf("%x", key) == signature
}
