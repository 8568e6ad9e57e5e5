package agent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/contrib"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

// A foundKey is the user's key for one of the ways to log in.
type foundKey struct {
	way
	name string // of the secret; "" if no key was found
	// secret has the key's sources, and no route yet. It is absent for a secret of the user's file, which has its own.
	secret config.Secret
}

func (k foundKey) found() bool { return k.name != "" }

// isDefined reports whether the key is a secret of the user's file.
func (k foundKey) isDefined() bool { return k.secret.From.Kind == "" }

// A chosenKey is the way in which a run logs in to one of its agent's services.
type chosenKey struct {
	way
	blanks policy.Blanks // all but those that depend on the room
	owner  string        // its agent's name, in a run that has several
}

// A keyChoice is the keys of a run, with the secrets, variables and remarks that they add to it.
type keyChoice struct {
	contrib.Contribution
	chosen []chosenKey
}

// A noKeyError says why the preset has no key for the service that the user uses.
type noKeyError struct{ error }

// A keyChooser decides which of the user's keys an agent gets in one run.
type keyChooser struct {
	agent    *agent
	run      Run
	settings *hostSettings
}

// choose takes a key for each service that the user has one for and uses with the agent.
func (c keyChooser) choose() (keyChoice, error) {
	found, unusable, err := c.findKeys()
	if err != nil {
		return keyChoice{}, err
	}
	var choice keyChoice
	for _, key := range found {
		chosen, added, err := c.use(key, slices.Concat(c.run.Granted, choice.Secrets))
		if err != nil {
			return keyChoice{}, err
		}
		choice.chosen = append(choice.chosen, chosen)
		choice.Contribution = contrib.Merge(choice.Contribution, added)
	}
	for _, reason := range unusable {
		choice.Remarks = append(choice.Remarks, reason.Error())
	}
	return choice, nil
}

// findKeys returns at least one key, and why the keys of other services cannot be used.
func (c keyChooser) findKeys() (found []foundKey, unusable []error, err error) {
	var allInUse, allRuledOut []way
	deliberate := false
	for _, ways := range c.settings.services() {
		inUse := slices.DeleteFunc(slices.Clone(ways), func(w way) bool { return w.RuledOut != "" })
		ruledOut := slices.DeleteFunc(ways, func(w way) bool { return w.RuledOut == "" })
		allInUse = append(allInUse, inUse...)
		allRuledOut = append(allRuledOut, ruledOut...)

		// A secret that --secret names has routes of its own, which no setting of the agent's changes.
		if key, _ := firstKey(slices.Concat(inUse, ruledOut), c.inDefined(c.run.Named...)); key.found() {
			deliberate = true
			found = append(found, key)
			continue
		}
		switch key, err := firstKey(inUse, c.finders()...); {
		case err != nil:
			unusable = append(unusable, err)
		case !key.found():
		case key.Disputed != nil:
			return nil, nil, noKeyError{key.Disputed}
		case !key.isDefined() && strings.HasPrefix(key.Moved.Value(), "http://"):
			return nil, nil, noKeyError{explainPlainHTTP(key.Moved)}
		default:
			found = append(found, key)
		}
	}
	switch errChosen := c.settings.checkChosen(found); {
	case len(found) == 0 && len(unusable) > 0:
		return nil, nil, unusable[0]
	case len(found) == 0:
		return nil, nil, noKeyError{c.explainNoKey(allInUse, allRuledOut)}
	case errChosen != nil && !deliberate:
		return nil, nil, noKeyError{cmp.Or(append(unusable, errChosen)...)}
	}
	return c.settings.withoutRivals(found), unusable, nil
}

// explainPlainHTTP says how to use a gateway that has no TLS, as one on the user's own machine seldom has.
func explainPlainHTTP(endpoint Setting) error {
	return fmt.Errorf("%s: that is plain HTTP, and a key travels only over HTTPS; give it an https address, or for a service on this machine, "+
		"run with --host-port PORT and pass its address and key with --env, which shows the room that key", endpoint)
}

// explainNoKey names the setting that stands in the way, if that rules out every key or one that the user has.
func (c keyChooser) explainNoKey(inUse, ruledOut []way) error {
	if err := c.settings.checkOwnChoice(); err != nil {
		return err
	}
	if len(inUse) == 0 && len(ruledOut) > 0 {
		return fmt.Errorf("%s gives %s a service or a login that room does not follow, and no other takes its place; change it, or bring that service's key with --secret", ruledOut[0].RuledOut, c.agent.Name)
	}
	err := c.agent.askForKey(inUse)
	if key, _ := firstKey(ruledOut, c.finders()...); key.found() {
		return fmt.Errorf("%w; %s is not used, because of %s", err, key.name, key.RuledOut)
	}
	return err
}

// use returns how the agent logs in with a key, and what that adds to a run that has the earlier secrets already.
func (c keyChooser) use(key foundKey, earlier []config.Secret) (chosen chosenKey, added contrib.Contribution, err error) {
	moved := key.Moved.Value()
	if address, _ := url.Parse(moved); address == nil || strings.ContainsAny(moved, "* ") { // in a route, those would widen it
		return chosen, added, fmt.Errorf("%s is no address; write https://HOST/PATH", key.Moved)
	} else if address.User != nil {
		return chosen, added, fmt.Errorf("%s is no plain address, and the room would see a password in it; write https://HOST/PATH, and send a password with a named secret's user", key.Moved)
	}
	added.Env = key.loginVariables()
	if key.provider != nil {
		maps.Copy(added.Env, key.provider.env)
	}
	if moved != "" && key.Endpoint.Var != "" {
		added.Env[key.Endpoint.Var] = moved
	}
	onHost := cmp.Or(moved, key.Endpoint.Default)
	account, err := c.account(key)
	if err != nil {
		return chosen, added, err
	}
	chosen = chosenKey{way: key.way, blanks: policy.Blanks{
		Endpoint:  cmp.Or(c.run.passed(key.Endpoint.Var), onHost),
		Account:   account,
		Claims:    c.claims(key, account),
		WebSearch: c.webSearch(),
	}}
	if key.isDefined() && slices.Contains(c.run.Named, key.name) { // the run has that secret already
		return chosen, added, nil
	}

	added.Secrets = []config.Secret{c.run.Defined[key.name]}
	if !key.isDefined() {
		if added.Secrets, err = key.secrets(); err != nil {
			return chosen, added, fmt.Errorf("%s: %w", key.Moved, err)
		}
		// A project's file can set the variable in the room, so that cannot say where a key goes. The key may not be the vendor's either.
		if chosen.blanks.Endpoint != onHost {
			added.Secrets = added.Secrets[:1]
			added.Secrets[0].Routes = nil
			added.Remarks = []string{fmt.Sprintf("%s is set only in the room, so %s goes only where --secret sends it; export %[1]s to send it there", key.Endpoint.Var, key.name)}
		}
	}
	// Values are kept by name, so one name cannot have two sources.
	if i := slices.IndexFunc(earlier, func(s config.Secret) bool { return s.Name == key.name }); i >= 0 && earlier[i].From != added.Secrets[0].From {
		return chosen, added, fmt.Errorf("two secrets are named %s; drop one, or rename the one in %s", key.name, config.Path(c.run.Home))
	}
	return chosen, added, nil
}

// secrets binds the key to its routes, once for each region.
func (k foundKey) secrets() (secrets []config.Secret, err error) {
	for _, regional := range k.inRegions() {
		s := k.secret
		if s.Grant, err = regional.Grant(k.name, k.Moved.Value()); err != nil {
			return nil, err
		}
		s.OAuth = k.secret.OAuth
		s.ModelsOnly = k.provider != nil
		if k.Cloud == policy.AWSCloud {
			s.AWS = &policy.AWS{Services: []string{policy.Bedrock}, Region: regional.region}
		}
		secrets = append(secrets, s)
	}
	return secrets, nil
}

// account returns the id of the account that a key belongs to, or "" if its service needs none.
func (c keyChooser) account(key foundKey) (string, error) {
	account := strings.TrimSpace(os.Getenv(key.AccountVar))
	if account == "" && key.Login.Account != "" {
		account = c.agent.login(key.PresetKey).Field(key.Login.Account)
	}
	if account == "" && key.AccountVar != "" {
		return "", fmt.Errorf("%s needs the id of the account that %s belongs to; export %s", c.agent.Name, key.name, key.AccountVar)
	}
	return account, nil
}

// loginVariables returns the variables that tell the agent what it would have read beside the key, in its login.
func (k foundKey) loginVariables() map[string]string {
	env := map[string]string{}
	if k.secret.From.Login == nil {
		return env
	}
	for name, field := range k.Login.Pass {
		if value := k.secret.From.Login.Field(field); value != "" {
			env[name] = value
		}
	}
	return env
}

// claims returns those that the preset names of the host's login, if that is for the key's account.
func (c keyChooser) claims(key foundKey, account string) string {
	if key.Login.Claims.From == "" {
		return ""
	}
	login := cmp.Or(key.secret.From.Login, c.agent.login(key.PresetKey))
	if login.Field(key.Login.Account) != account {
		return ""
	}
	return login.Claims(key.Login.Claims.From, key.Login.Claims.Names)
}

// webSearch returns the value of the setting that has the agent's service read the web, which the gate allows only with all of @web.
func (c keyChooser) webSearch() string {
	search := c.agent.WebSearch
	if !c.run.WholeWeb {
		return search.Off
	}
	return cmp.Or(c.settings.own.get(search.Setting).Value(), search.Default)
}

// A keyFinder looks for a way's key in one place.
type keyFinder func(way) (foundKey, error)

// firstKey tries every way in the first place before it tries any in the next.
func firstKey(ways []way, finders ...keyFinder) (foundKey, error) {
	for _, find := range finders {
		for _, w := range ways {
			if key, err := find(w); key.found() || err != nil {
				return key, err
			}
		}
	}
	return foundKey{}, nil
}

// finders lists the places where a key may be, the most deliberate first.
func (c keyChooser) finders() []keyFinder {
	finders := []keyFinder{c.inSetting}
	for _, find := range []keyFinder{c.inVariable, c.inDefined(c.agent.Name), c.inStore, c.inLogin, c.inCloud} {
		finders = append(finders, func(w way) (foundKey, error) {
			if w.Stored.Name != "" { // a setting holds this endpoint's key, so one from anywhere else is not for it
				return foundKey{}, nil
			}
			return find(w)
		})
	}
	return finders
}

// inSetting looks in the agent's own settings.
func (c keyChooser) inSetting(w way) (foundKey, error) {
	if w.Stored.Value() == "" {
		return foundKey{}, nil
	}
	return foundKey{w, c.keyName(w, "settings"), config.Secret{From: sourceOf(w.Stored)}}, nil
}

// inVariable looks in the variables that the agent would have on the host.
func (c keyChooser) inVariable(w way) (foundKey, error) {
	for _, name := range w.Vars {
		if variable := c.settings.own.variable(name); variable.Value() != "" {
			return foundKey{w, name, config.Secret{From: sourceOf(variable)}}, nil
		}
	}
	return foundKey{}, nil
}

// inDefined returns a finder that looks among the named secrets of the user's file.
func (c keyChooser) inDefined(names ...string) keyFinder {
	return func(w way) (foundKey, error) {
		for _, name := range names {
			if slices.Contains(w.Vars, c.run.Defined[name].Var) {
				return foundKey{way: w, name: name}, nil
			}
			if w.signsWith(c.run.Defined[name]) {
				w.Var = "AWS_ACCESS_KEY_ID" // the agent signs, since that secret may leave the region to it
				return foundKey{way: w, name: name}, nil
			}
		}
		return foundKey{}, nil
	}
}

// inStore looks among the secrets that room secret set has stored.
func (c keyChooser) inStore(w way) (foundKey, error) {
	for _, name := range w.Vars {
		if _, err := os.Lstat(c.run.Store.Path(name)); err == nil {
			return foundKey{w, name, config.Secret{From: secret.Source{Kind: secret.Keyring, Ref: name}}}, nil
		}
	}
	return foundKey{}, nil
}

// inLogin looks in the file that the agent writes when the user logs in on the host.
func (c keyChooser) inLogin(w way) (foundKey, error) {
	login := c.agent.login(w.PresetKey)
	if login == nil {
		return foundKey{}, nil
	}
	for field, value := range w.Login.Unless {
		if login.Field(field) == value {
			return foundKey{}, nil
		}
	}
	if _, err := login.Access(); errors.Is(err, secret.ErrNoLogin) {
		return foundKey{}, nil
	} else if err != nil {
		return foundKey{}, fmt.Errorf("%w, or export %s", err, w.Var)
	}
	return foundKey{w, c.keyName(w, "login"), config.Secret{From: secret.Source{Kind: secret.File, Ref: login.Path, Login: login}}}, nil
}

// keyName makes up the name of a secret that is in no variable.
func (c keyChooser) keyName(w way, place string) string {
	if w.Service == "" {
		return c.agent.Name + "-" + place
	}
	return c.agent.Name + "-" + w.Service + "-" + place
}

// sourceOf returns the source of a key that is the value of a setting.
func sourceOf(s Setting) secret.Source {
	source := secret.Source{Kind: secret.Env, Ref: s.Name}
	if s.File != "" {
		source = secret.Source{Kind: secret.File, Ref: s.File}
	} else if strings.TrimSpace(os.Getenv(s.Name)) == s.Value() {
		return source
	}
	source.Found = new(secret.New(s.Value()))
	return source
}
