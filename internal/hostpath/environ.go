package hostpath

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// passVar names more variables for the host's programs, separated by spaces or commas.
const passVar = "ROOM_HOST_ENV"

// The variables that the host's programs get, separated by spaces. A final * matches any rest. None that makes a loader,
// a shell or an interpreter run more code belongs here, as LD_PRELOAD, BASH_ENV and NODE_OPTIONS do.
const (
	// Where the user's things are. Without one a program would use other things, so these pass wherever they lead.
	// Git's settings are checked by their origin.
	places = "HOME TMPDIR XDG_* GIT_CONFIG* GIT_CEILING_DIRECTORIES GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE " + inheritedVar + " " + passVar
	// Lists of folders in which programs and libraries are looked for. Each folder is judged by itself.
	searched = "PATH LD_LIBRARY_PATH DYLD_LIBRARY_PATH DYLD_FALLBACK_LIBRARY_PATH DYLD_FRAMEWORK_PATH " +
		"PYTHONPATH PYTHONHOME NODE_PATH RUBYLIB GEM_PATH GEM_HOME PERL5LIB CLASSPATH"

	session = "USER LOGNAME SHELL LANG LANGUAGE LC_* LOCALE_ARCHIVE TZ TZDIR TERM TERMINFO TERMINFO_DIRS COLORTERM NO_COLOR COLUMNS LINES TMUX TMUX_PANE " +
		"DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS BROWSER WSL_* WSLENV DEVELOPER_DIR SDKROOT SUDO_UID"
	network = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy " +
		"SSL_CERT_* NIX_SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS KRB5CCNAME KRB5_CONFIG"
	shims      = "ASDF_* MISE_* PYENV_* RBENV_* NODENV_* GOENV_* NVM_* FNM_* VOLTA_HOME AQUA_* CONDA_PREFIX HOMEBREW_PREFIX JAVA_HOME"
	git        = "GIT_* EMAIL GNUPGHOME GPG_* PINENTRY_USER_DATA SSH_* GCM_* GITSIGN_* SIGSTORE_* SOPS_* AGE_*"
	pagers     = "PAGER LESS* MORE LV MOST_* MOAR MOOR BAT_* DELTA_*"
	installers = "NPM_* npm_config_* APT_CONFIG"
	engines    = "CONTAINER_* CONTAINERS_* DOCKER_* PODMAN_* REGISTRY_AUTH_FILE STORAGE_DRIVER STORAGE_OPTS"
	// For kubectl's plug-ins, registries' credential helpers and secrets' commands.
	logins = "KUBE* AWS_* GOOGLE_* CLOUDSDK_* USE_GKE_GCLOUD_AUTH_PLUGIN AZURE_* AAD_* ARM_* OCI_* DIGITALOCEAN_* TELEPORT_* " +
		"VAULT_* BAO_* OP_* BW_* BWS_* BITWARDENCLI_* RBW_* LPASS_* PASSWORD_STORE_* PASSAGE_* GOPASS_* DOPPLER_* INFISICAL_* GH_* GITHUB_* GITLAB_* GLAB_*"

	settings = session + " " + network + " " + shims + " " + git + " " + pagers + " " + installers + " " + engines + " " + logins
)

func isIn(patterns, name string) bool {
	for pattern := range strings.FieldsSeq(patterns) {
		if prefix, open := strings.CutSuffix(pattern, "*"); name == pattern || open && strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// Environ returns the variables of this process that a program of the host may have. See Allowed.
func (w Writable) Environ(command ...string) []string { return w.Allowed(w.Narrowed(), command...) }

// Allowed keeps the variables that are listed, or that the user names in ROOM_HOST_ENV or in some text of theirs, such as
// the command that is to run. Even of those it drops each that leads into the set.
func (w Writable) Allowed(env []string, texts ...string) []string {
	named := strings.FieldsFunc(os.Getenv(passVar)+" "+strings.Join(texts, " "), func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z')
	})
	allowed := []string{} // not nil, which would mean all
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		if isIn(places, name) || isIn(searched, name) || (isIn(settings, name) || slices.Contains(named, name)) && !w.leadsInto(value) {
			allowed = append(allowed, variable)
		}
	}
	return allowed
}

// leadsInto reports whether a value is, or has among its words, a path that a room could have written.
func (w Writable) leadsInto(value string) bool {
	words := strings.FieldsFunc(strings.ReplaceAll(value, "file://", ""), func(r rune) bool { return strings.ContainsRune(" \t\n:;,=|\"'", r) })
	return slices.ContainsFunc(append(words, value), func(word string) bool { return filepath.IsAbs(word) && w.isUnsafe(word) })
}

// Narrowed is all of os.Environ, with no relative folder and none of the set in the searched lists. It is for starting room itself,
// which then inherits the set.
func (w Writable) Narrowed() []string {
	env := []string{inheritedVar + "=" + encode(w.WithInherited().Folders())}
	for _, variable := range os.Environ() {
		name, list, _ := strings.Cut(variable, "=")
		if isIn(searched, name) {
			dirs := slices.DeleteFunc(filepath.SplitList(list), func(dir string) bool {
				return slices.ContainsFunc(strings.Split(dir, ";"), w.isUnsafe) // where glibc splits too
			})
			if len(dirs) > 0 { // an empty list may mean the current folder
				env = append(env, name+"="+strings.Join(dirs, ":"))
			}
		} else if name != inheritedVar {
			env = append(env, variable)
		}
	}
	return env
}

// Narrow makes Narrowed this process's own, for a command that starts many programs and no room of the user's.
func (w Writable) Narrow() {
	env := w.Narrowed()
	for name := range strings.FieldsSeq(searched) {
		_ = os.Unsetenv(name) // the names are valid
	}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value) // a variable whose name is not valid stays as it is
	}
}
