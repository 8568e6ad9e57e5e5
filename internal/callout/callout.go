// Package callout knows the files of a project that some program on the host runs or obeys without
// being asked. A change to one deserves a look before it is applied.
package callout

import (
	"path"
	"slices"
	"strings"
)

// Why a file is called out.
const (
	Hook        = "git runs it as a hook"
	GitSettings = "git reads settings from it"
	Policy      = "room reads its policy from it"
	StartFile   = "a shell or a login runs it as it starts"
	LinkOut     = "it is a link that leads out of the project"
	LinkPrivate = "it is a link into .git or to a hidden file"

	shell   = "a shell runs it on entering the folder"
	tool    = "a tool runs what it names"
	install = "an install runs it"
	editor  = "an editor runs what it names"
	agent   = "an agent runs what it names"
	ci      = "CI runs it"
)

// StartFiles are those of a home folder, separated by spaces.
const StartFiles = ".profile .bashrc .bashrc.d .bash_profile .bash_login .bash_logout .bash_aliases .zshenv .zprofile .zshrc .zlogin .zlogout " +
	".kshrc .mkshrc .cshrc .tcshrc .login .xonshrc .config/fish/config.fish .config/fish/conf.d " +
	".xprofile .xinitrc .xsessionrc .pam_environment .config/environment.d .config/autostart .config/systemd"

// HookFiles are globs for the files whose commands are followed, to the scripts and the files that they run.
const HookFiles = ".husky/* .huskyrc* .githooks/* .pre-commit-config.y*ml prek.toml *lefthook*.* .lintstagedrc* lint-staged.config.* .simple-git-hooks.* " +
	".overcommit.yml .envrc .claude/settings*.json .mcp.json"

// Names count at any depth and in any case, and a folder's name covers all that is in it.
var known = []struct{ reason, names string }{
	{Hook, ".husky .githooks .git-hooks .lefthook .lefthook-local lefthook*.* .lefthook*.* .config/lefthook*.* .pre-commit-config.y*ml prek.toml " +
		".overcommit.yml .huskyrc* husky.config.* .lintstagedrc* lint-staged.config.* .simple-git-hooks.*"},
	{GitSettings, ".gitmodules .gitconfig .lfsconfig"},
	{shell, ".envrc .envrc.* .direnv .autoenv .autoenv.zsh mise.toml mise.*.toml .mise.toml .mise.*.toml .mise .config/mise .config/mise*.toml .rvmrc"},
	{StartFile, StartFiles + " fish/config.fish fish/conf.d fish/functions nushell/*.nu *profile.ps1"},
	{install, "package.json5 setup.py binding.gyp extconf.rb *.gemspec .pnpmfile.* pnpmfile.*"},
	{tool, ".npmrc .yarnrc .yarnrc.y*ml .yarn/releases .yarn/plugins .pnp.*js bunfig.toml .corepack.env " +
		"eslint.config.* .eslintrc.*js prettier.config.* .prettierrc.*js .prettierrc.*ts commitlint.config.* .commitlintrc.*js " +
		".cargo/config .cargo/config.toml rust-toolchain rust-toolchain.toml rust-analyzer.toml " +
		".mvn gradle/wrapper gradle.properties .sbtopts .jvmopts .bazelrc .bazeliskrc .bundle/config .gemrc " +
		"pip.conf uv.toml .pdm-python .pdm-plugins sitecustomize.py usercustomize.py .terraformrc " +
		".gdbinit .lldbinit .pdbrc .irbrc .pryrc .rprofile .ghci .iex.exs .psqlrc .sqliterc .ripgreprc " +
		".hg/hgrc .jj/repo/config.toml .ssh/config .ssh/rc .tmux.conf .config/git/config"},
	{editor, ".vscode/tasks.json .vscode/settings.json .vscode/launch.json *.code-workspace .devcontainer .devcontainer.json .idea .run .zed .helix " +
		".exrc .vimrc .lvimrc .nvimrc .nvim.lua .lazy.lua .dir-locals*.el *.sublime-project"},
	{agent, ".claude .claude-plugin .codex .gemini .cursor .opencode opencode.json* .windsurf .continue .roo .kiro .aider.conf.y*ml .mcp.json mcp.json .github/hooks"},
	{ci, ".github/workflows .github/actions .forgejo/workflows .gitea/workflows .gitlab-ci.y*ml .gitlab/ci .circleci .buildkite .woodpecker .woodpecker.y*ml " +
		"jenkinsfile .travis.yml .drone.yml .cirrus.yml azure-pipelines.y*ml bitbucket-pipelines.yml appveyor.yml .appveyor.yml cloudbuild.y*ml"},
	{Policy, "room.toml room/config.toml room/agents/*.toml"},
}

type pattern struct {
	parts  []string
	reason string
}

var patterns = func() (all []pattern) {
	for _, k := range known {
		for name := range strings.FieldsSeq(k.names) {
			all = append(all, pattern{strings.Split(name, "/"), k.reason})
		}
	}
	return all
}()

// File says why a file of that name is called out, or gives "".
func File(name string) string { return match(name, false) }

// Link is File for a link, which may also stand in for a folder on the way to such a file.
// In place of a manifest, it makes all of another file count.
func Link(name string) string {
	if IsManifest(name) {
		return "a hook or an install may run what it leads to"
	}
	return match(name, true)
}

// The sharp s and the Latin ligatures, which APFS and ext4's casefold take for the letters that they are made of.
var ligatures = strings.NewReplacer("\u00df", "ss", "\ufb00", "ff", "\ufb01", "fi", "\ufb02", "fl", "\ufb03", "ffi", "\ufb04", "ffl", "\ufb05", "st", "\ufb06", "st")

// Fold gives one spelling for those that a case-insensitive filesystem takes alike. Upper case comes first, for the long s.
func Fold(name string) string { return ligatures.Replace(strings.ToLower(strings.ToUpper(name))) }

func match(name string, partly bool) string {
	parts := strings.Split(Fold(name), "/")
	for _, p := range patterns {
		for start := range parts {
			n := min(len(p.parts), len(parts)-start)
			if (partly || n == len(p.parts)) && slices.EqualFunc(p.parts[:n], parts[start:start+n], matches) {
				return p.reason
			}
		}
	}
	return ""
}

func matches(glob, part string) bool {
	if !strings.Contains(glob, "*") {
		return glob == part
	}
	ok, _ := path.Match(glob, part) // the table's globs are valid
	return ok
}
