package audit

import (
	"regexp"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/text"
)

type patterns struct {
	token      *regexp.Regexp // a credential, by its shape alone
	assignment *regexp.Regexp // NAME=value, "name": "value" or --name value
	word       *regexp.Regexp // of a name in snake, kebab or camel case
	windows    *regexp.Regexp // a drive, also as WSL, Git Bash and Docker Desktop write it
	home       *regexp.Regexp
	fallback   *regexp.Regexp // a variable with its default
	image      *regexp.Regexp
	masked     map[string]string // each finding repeats its file and service
}

func compile() patterns {
	return patterns{
		masked: map[string]string{},
		token: regexp.MustCompile(`//[^\s/:@]*:[^\s/]+@|://[^\s/:@]*:[^\s/@\d][^\s@]*@|://[\w-]{20,}@|[^\s:=]+:\S+@tcp\(` +
			`|\b(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AIza|ya29\.)[\w-]{12,}|\b(?:npm_|hf_|pypi-|gsk_|xai-|dckr_pat_)[A-Za-z0-9]{20}[\w-]*` +
			`|\bA[KS]IA[A-Z0-9]{16}|\beyJ[\w-]{8,}\.[\w.-]+|PRIVATE KEY-----(?s:.*)|\b[Bb]earer +[^\s"']{8,}` +
			`|hooks\.slack\.com/services/\S+|/api/webhooks/\d+/\S+` +
			`|\b(?:curl\b.* (?:-u|--user)[ =]?["']?[^\s:]+:|(?:mysql\w*|mariadb)\b.* -p|sshpass +-p *)\S+`),
		assignment: regexp.MustCompile(`--([A-Za-z][\w-]*) +["']?([^\s"'-][^\s"']*)|([A-Za-z_][\w.-]*)(?:=|["']?: |["']:)["']?([^\s"'&;,?]+)`),
		fallback:   regexp.MustCompile(`\$\{(?:localEnv:)?\w+[:-][^}]+`),
		word:       regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`),
		windows:    regexp.MustCompile(`^(?:[A-Za-z]:|(?:/mnt|/host_mnt|/run/desktop/mnt/host|/cygdrive)/[A-Za-z]|/[CDcd])(?:/|$)`),
		home:       regexp.MustCompile(`^(?:/root|/var/root|(?:/home|/var/home|/(?i:Users))/[^/]+)(?:/|$)`),
		image:      regexp.MustCompile(`^[a-z0-9\x00][a-z0-9\x00._/-]*(?:[:@][\w\x00./:@+-]+)?$`),
	}
}

const (
	// These make a name a credential's wherever they stand, unless it ends in one of aboutCredential.
	credentialWords = "TOKEN SECRET PASSWORD PASSWD PASSPHRASE AUTHTOKEN CREDENTIAL CREDENTIALS"
	credentialEnds  = "KEY KEYS PASS PWD PW PAT AUTH AUTHORIZATION JWT COOKIE DSN SECRETS CREDS SSHPASS DBPASS REQUIREPASS"
	// These count however a name is cut into words, as in APIKey and GPG_PRIVATE_KEY_B64.
	credentialKeys  = "APIKEY PRIVATEKEY ACCESSKEY SECRETKEY MASTERKEY"
	aboutCredential = `FILE PATH DIR URL URI ENDPOINT ID NAME ARN TYPE METHOD LIMIT LENGTH COUNT TTL TIMEOUT EXPIRY EXPIRATION
		LIFETIME HELPER STORE HEADER STDIN ENABLED MS SECONDS`
	harmlessKeys = "PUBLIC PUB PUBLISHABLE SORT CACHE PARTITION PRIMARY FOREIGN HOST GPG"
)

func (p patterns) credentialName(name string) bool {
	words := p.word.FindAllString(name, -1)
	for i := range words {
		words[i] = strings.ToUpper(words[i])
	}
	if len(words) == 0 || listed("PWD OLDPWD HOST_PWD", name) || listed(aboutCredential, words[len(words)-1]) {
		return false
	}
	last := words[len(words)-1]
	joined := strings.Join(words, "")
	for key := range strings.FieldsSeq(credentialKeys) {
		if strings.Contains(joined, key) {
			return true
		}
	}
	has := func(table string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return listed(table, word) })
	}
	return has(credentialWords) || named(joined, "*PASSWORD *TOKEN *SECRET") ||
		listed(credentialEnds, last) && (!strings.HasPrefix(last, "KEY") || !has(harmlessKeys))
}

func isSwitch(value string) bool {
	return value == "" || listed("true false yes no on off none null 0 1", strings.ToLower(value))
}

// assigned reports whether a match of p.assignment gives a credential a value.
func (p patterns) assigned(match []string) bool {
	name, value := match[1]+match[3], match[2]+match[4]
	if p.credentialName(name) && !isSwitch(value) && !strings.HasPrefix(value, "/") {
		return true
	}
	// The value may itself be an assignment, as in --env=TOKEN=x.
	parts := strings.Split(value, "=")
	return slices.ContainsFunc(parts[:len(parts)-1], p.credentialName) && !isSwitch(parts[len(parts)-1])
}

func (p patterns) holdsCredential(s string) bool {
	return p.token.MatchString(s) || slices.ContainsFunc(p.assignment.FindAllStringSubmatch(s, -1), p.assigned)
}

// mask hides whatever looks like a credential in s. Findings name no values, so this only catches a credential that is written
// where a path or a name belongs.
func (p patterns) mask(s string) string {
	if len(s) > 4096 { // No path is this long, and the search takes more than linear time.
		return "(too long to show)"
	}
	if strings.Contains(s, "\n") { // A file's content may have been given in place of its name.
		return "(several lines)"
	}
	if known, ok := p.masked[s]; ok {
		return known
	}
	plain := p.fallback.ReplaceAllStringFunc(p.token.ReplaceAllString(s, "***"), func(found string) string {
		inner := strings.TrimPrefix(found[len("${"):], "localEnv:")
		if name := inner[:nameLength(inner)]; p.credentialName(name) {
			return "${" + name
		}
		return found
	})
	p.masked[s] = p.assignment.ReplaceAllStringFunc(plain, func(found string) string {
		if match := p.assignment.FindStringSubmatch(found); match != nil && strings.Contains(found, "=") &&
			(p.assigned(match) || match[3] != "" && match[3] == strings.ToUpper(match[3])) {
			return match[1] + match[3] + "=***"
		}
		return found
	})
	return p.masked[s]
}

// scan adds a finding if free text, such as a command or a label, holds a credential.
func (a *auditor) scan(at origin, what, s string) {
	if a.holdsCredential(s) || slices.ContainsFunc(a.expand(s, at).names, a.credentialName) {
		a.add(credential, at, what)
	}
}

// variable judges NAME=value, or NAME alone, which takes the host's value.
func (a *auditor) variable(at origin, entry string) {
	name, value, assigns := strings.Cut(entry, "=")
	shown := name
	if strings.ContainsFunc(name, func(r rune) bool { return r != '.' && nameLength(string(r)) == 0 }) || text.Variable(name) != name || a.token.MatchString(name) {
		shown = "a variable"
	}
	switch expanded := a.expand(value, at).value; {
	case a.token.MatchString(name):
		a.add(credential, at, shown)
	case !assigns && strings.HasSuffix(name, "*") && name != "LC_*":
		a.add(hostEnvironment, at, "a pattern of variables")
	case a.credentialName(name) && (!assigns || !isSwitch(value) && !strings.HasPrefix(value, "/run/secrets/")):
		a.add(credential, at, shown)
	case strings.Contains(a.expand(name, at).value, unknown):
		a.add(unresolved, at, "a variable's name")
	case listed("DOCKER_HOST CONTAINER_HOST", name) && (strings.HasPrefix(expanded, "tcp:") || strings.HasPrefix(expanded, "ssh:")):
		a.add(engineSocket, at, name)
		fallthrough
	default:
		a.scan(at, shown, value)
	}
}
