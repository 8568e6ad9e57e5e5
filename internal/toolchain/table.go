package toolchain

import (
	"slices"
	"strings"
)

// A layout is how one installer lays out its folder. Lists are separated by spaces, and may hold globs.
type layout struct {
	roots  string // where the folder may be; each starts with /, ~ or $VAR
	marker string // what tells it from any other folder
	onPath bool   // it counts only while its bin is on PATH, since a user may have dozens
	show   string // all that a room sees of it
	java   string // the folders in it that may be a JDK

	filters []filter // narrow the folders in it that may hold a credential too

	rootVar  string // tells the room's tools where the folder is
	inherit  string // the host's variables that choose a version
	installs string // VAR=FOLDER sends new programs to that folder of ~/.local, since this one is read-only
}

// What comes in of the folders that also hold settings, such as npmrc, pip.conf, .condarc and settings.xml.
const (
	folders = "*/"
	// An installation of Node, Python, Ruby or conda.
	installation = "bin sbin condabin lib lib32 lib64 libexec include share ssl go opt envs conda-meta *-conda-linux-gnu compiler_compat " +
		"pyvenv.cfg lib_pypy lib-python site-packages modules languages jvm Library *.framework"
	npmPackage = "bin lib node_modules docs man package.json index.js"
	mavenConf  = "logging toolchains.xml"
	plugin     = "bin lib libexec etc share shims scripts hooks *.lua *.bash *.sh"
	// /usr/etc and /usr/local/etc.
	systemSettings = "alternatives ld.so.conf* profile bash.bashrc inputrc shells protocols services mime.types manpath.config " +
		"fonts ssl openssl* ca-certificates bash_completion.d php ImageMagick*"
)

// installations gives the filters for installations at some globs. The folders above them are filtered too, so that one
// that is made or replaced during a run does not appear whole.
func installations(above, at string) []filter {
	return []filter{
		{at: above, show: "*"},
		{at: at + " " + each(at, "/envs/*"), show: installation},
		{at: each(at, "/envs"), show: folders},
		{at: each(at, "/conda-meta") + " " + each(at, "/envs/*/conda-meta")},
		builtinNpmrc(at),
	}
}

// builtinNpmrc keeps out the npmrc in npm's own package, also one that is first saved during a run.
func builtinNpmrc(at string) filter {
	return filter{at: each(at, "/lib/node_modules/npm"), show: npmPackage}
}

func maven(at string) filter { return filter{at: at, show: mavenConf, ifHas: "settings.xml"} }

// gradle leaves out init.d and gradle.properties, where a company's repositories have their passwords.
func gradle(at string) filter { return filter{at: at, show: "bin lib", ifHas: "bin/gradle"} }

var homebrew = []filter{builtinNpmrc("."), maven("Cellar/maven/*/libexec/conf")}

var plugins = []filter{{at: "plugins", show: folders}, {at: "plugins/*", show: plugin}}

// anyLanguage is for a manager of many tools, most of which keep no settings beside their programs.
var anyLanguage = slices.Concat(
	installations("installs installs/node* installs/python installs/ruby", "installs/node/* installs/nodejs/* installs/python/* installs/ruby/*"),
	[]filter{{at: "installs/*/*", show: installation, ifHas: "pip.conf .condarc etc/npmrc"}, maven("installs/*/*/conf installs/*/*/*/conf")},
	[]filter{gradle("installs/gradle/* installs/gradle/*/*")},
	plugins,
)

var layouts = []layout{
	// The system's own, which every room sees.
	{roots: "/usr /usr/local", java: "lib/jvm/* lib64/jvm/* java/*", filters: []filter{{at: ".", show: folders}, {at: "etc", show: systemSettings}, builtinNpmrc(".")}},

	// Go
	{roots: "$GOROOT ~/.local/go /opt/go", marker: "pkg/tool", show: "bin pkg src lib api go.env VERSION"},
	{roots: "~/sdk", show: "go1*"},
	{roots: "$GOPATH ~/go", show: "bin", installs: "GOBIN=bin"},

	// Node
	{roots: "$NVM_DIR ~/.nvm $XDG_CONFIG_HOME/nvm", marker: "versions/node", show: "versions alias nvm.sh nvm-exec", filters: installations("versions versions/node", "versions/node/*"), rootVar: "NVM_DIR"},
	{roots: "$FNM_DIR $XDG_DATA_HOME/fnm ~/.fnm", marker: "node-versions", show: "node-versions aliases fnm", filters: installations("node-versions node-versions/*", "node-versions/*/installation"), rootVar: "FNM_DIR"},

	// Python
	{
		roots: "$PYENV_ROOT ~/.pyenv", marker: "versions", show: "bin libexec pyenv.d plugins shims versions version",
		filters: append(installations("versions", "versions/*"), plugins...), rootVar: "PYENV_ROOT", inherit: "PYENV_VERSION",
	},
	{roots: "$XDG_DATA_HOME/uv", show: "python", filters: installations("python", "python/*-*")},
	{roots: "~/.local/bin", show: "uv uvx mise"},

	// Rust. CARGO_HOME is not passed on: it holds the cache too, which is the room's own.
	{roots: "$RUSTUP_HOME ~/.rustup", marker: "toolchains", show: "toolchains settings.toml", rootVar: "RUSTUP_HOME", inherit: "RUSTUP_TOOLCHAIN"},
	{roots: "$CARGO_HOME ~/.cargo", show: "bin", filters: []filter{{at: ".", show: "bin"}}, installs: "CARGO_INSTALL_ROOT="},

	// Java
	{roots: "$JAVA_HOME", marker: "bin/java", show: "bin lib conf jre jmods include release", filters: []filter{{at: "conf/management", show: "management.properties jmxremote.access"}}, java: "."},
	{roots: "$MAVEN_HOME $M2_HOME /opt/maven /opt/apache-maven-*", marker: "bin/mvn", show: "bin boot lib conf/logging", filters: []filter{maven("conf")}},
	{roots: "$SDKMAN_DIR ~/.sdkman", show: "candidates", filters: []filter{{at: "candidates/maven candidates/gradle", show: folders}, maven("candidates/*/*/conf"), gradle("candidates/gradle/*")}, java: "candidates/java/*"},

	// Any language
	{
		roots: "$MISE_DATA_DIR $XDG_DATA_HOME/mise", marker: "installs", show: "installs shims plugins", filters: anyLanguage,
		java: "installs/java/*", rootVar: miseVar,
	},
	{
		roots: "$ASDF_DATA_DIR ~/.asdf", marker: "installs", show: "installs shims plugins bin lib libexec", filters: anyLanguage,
		java: "installs/java/*", rootVar: "ASDF_DATA_DIR",
	},
	{roots: "~", show: ".tool-versions"},
	{
		roots:  "$CONDA_PREFIX $MAMBA_ROOT_PREFIX " + condaBases + " " + each(condaBases+" $MAMBA_ROOT_PREFIX ~/.conda", "/envs/*"),
		marker: "conda-meta", onPath: true, show: "bin sbin lib lib64 libexec include share ssl/cacert.pem go opt *-conda-linux-gnu",
		filters: []filter{maven("opt/maven/conf")}, java: "lib/jvm",
	},
	{
		roots: "$HOMEBREW_PREFIX /home/linuxbrew/.linuxbrew ~/.linuxbrew", marker: "Cellar", show: "bin sbin lib include share opt Cellar",
		filters: homebrew, java: "Cellar/openjdk*/*/libexec",
	},
	{roots: "/opt/google/chrome", marker: "chrome", show: "."},
}

const (
	condaBases = "~/miniconda3 ~/miniforge3 ~/mambaforge ~/anaconda3 ~/micromamba /opt/conda"
	miseVar    = "MISE_DATA_DIR"
)

func each(list, suffix string) string { return strings.ReplaceAll(list, " ", suffix+" ") + suffix }
