package dotfile

import (
	"regexp"
	"strings"
	"sync"
)

// keyShapes matches what is a credential wherever it stands: the keys of well-known services, and addresses that grant access.
var keyShapes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\b(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|npm_|pypi-|hf_|AIza|ya29\.|eyJ)[\w-]*\d[\w-]{12,}` +
		`|\b(?:AKIA|ASIA)[0-9A-Z]{16}\b|PRIVATE KEY-----\s*(?:\\n)?[\w+/]{16}|://[^\s/:@$]*:[^\s/@${<]{3,}@` +
		`|hooks\.slack\.com/\w+/\w+/|/api/webhooks/\d+/|/bot\d+:[\w-]{16}` +
		`|://[\w-]{20,}@|\b(?:curl|wget)\b[^\n]*(?:\s(?:-[a-zA-Z]*u|--user)[ =]*["']?[^\s:$]*:[^\s${<]{3}|://\S+/[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-)` +
		`|PASSW(?:OR)?D=[^\s"'\x60${<(]{4}|(?i:passw(?:or)?d|passphrase)["']?\s*[:=]\s*["'][^\s\d"'\x60${<^~][^"'\n]{3,}["']`)
})

// namedValue matches a word that follows a name such as token or password. Its last group is set if that word is code.
var namedValue = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:token|secret|passw(?:or)?d|passphrase|_(?:pass|pwd|pat)|[_?&-]key|[?&]sig|apikey|credentials?|auth(?:orization)?|cookie|bearer|basic)["']?(?:\s*[:=]\s*|\s+)\\?["']?([\w+=-][\w+/=.-]{7,})([(\[])?`)
})

// signs has a part of all that the expressions match, in lower case. Most text has none, and is spared their cost.
var signs = strings.Fields("sk- k_live_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xox npm_ pypi- hf_ aiza ya29. eyj akia asia :// hooks.slack " +
	"/api/webhooks /bot token secret pass _pwd _pat key sig= credential auth cookie bearer basic curl wget")

// HasCredential reports whether a text looks as if a credential were written into it. It is a second check for text that a
// rule has let through, and cannot know every secret. A reference such as $TOKEN is none.
func HasCredential(text string) bool {
	if lower := strings.ToLower(text); !containsAny(lower, signs) {
		return false
	}
	if keyShapes().MatchString(text) {
		return true
	}
	for _, match := range namedValue().FindAllStringSubmatch(text, -1) {
		if word, isCode := match[1], match[2] != ""; !isCode && looksRandom(word) {
			return true
		}
	}
	return false
}

func containsAny(text string, parts []string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}

// looksRandom tells a key from a number or a name in a program, by its having both letters and digits.
func looksRandom(word string) bool {
	return strings.ContainsAny(word, "0123456789") && strings.ToLower(word) != strings.ToUpper(word)
}
