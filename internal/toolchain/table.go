package toolchain

import "strings"

// A layout is how one installer lays out its folder. Lists are separated by spaces, and may hold globs.
type layout struct {
	roots  string // where the folder may be; each starts with /, ~ or $VAR
	marker string // what tells it from any other folder
	onPath bool   // it counts only while its bin is on PATH, since a user may have dozens
	show   string // all that a room sees of it
	hide   string // files in those parts that may hold a credential
	java   string // the folders in it that may be a JDK

	rootVar  string // tells the room's tools where the folder is
	inherit  string // the host's variables that choose a version
	installs string // VAR=FOLDER sends new programs to that folder of ~/.local, since this one is read-only
}

// What may hold a credential in an installation of Node, Python or Maven, for each depth at which managers keep them.
const (
	settings1 = "*/etc/npmrc */lib/node_modules/npm/npmrc */pip.conf */conf/settings.xml"
	settings2 = "*/*/etc/npmrc */*/lib/node_modules/npm/npmrc */*/pip.conf */*/conf/settings.xml */*/*/conf/settings.xml"
)

// What may hold one in an installation of conda that a manager has made, and in a manager's plugins.
const (
	condaSettings = "*/.condarc */conda-meta/state */etc/conda/activate.d/* */envs/*/conda-meta/state */envs/*/etc/conda/activate.d/*"
	clones        = " plugins/*/.git/config"
)

var layouts = []layout{
	// The system's own, which every room sees.
	{roots: "/usr /usr/local", hide: "etc/npmrc lib/node_modules/npm/npmrc pip.conf", java: "lib/jvm/* lib64/jvm/* java/*"},

	// Go
	{roots: "$GOROOT ~/.local/go /opt/go", marker: "pkg/tool", show: "bin pkg src lib api go.env VERSION"},
	{roots: "~/sdk", show: "go1*"},
	{roots: "$GOPATH ~/go", show: "bin", installs: "GOBIN=bin"},

	// Node
	{roots: "$NVM_DIR ~/.nvm $XDG_CONFIG_HOME/nvm", marker: "versions/node", show: "versions alias nvm.sh nvm-exec", hide: under("versions/node", settings1), rootVar: "NVM_DIR"},
	{roots: "$FNM_DIR $XDG_DATA_HOME/fnm ~/.fnm", marker: "node-versions", show: "node-versions aliases fnm", hide: under("node-versions", settings2), rootVar: "FNM_DIR"},

	// Python
	{
		roots: "$PYENV_ROOT ~/.pyenv", marker: "versions", show: "bin libexec pyenv.d plugins shims versions version",
		hide: "versions/*/pip.conf versions/*/envs/*/pip.conf " + under("versions", condaSettings) + clones, rootVar: "PYENV_ROOT", inherit: "PYENV_VERSION",
	},
	{roots: "$XDG_DATA_HOME/uv", show: "python", hide: "python/*/pip.conf"},
	{roots: "~/.local/bin", show: "uv uvx mise"},

	// Rust. CARGO_HOME is not passed on: it holds the cache too, which is the room's own.
	{roots: "$RUSTUP_HOME ~/.rustup", marker: "toolchains", show: "toolchains settings.toml", rootVar: "RUSTUP_HOME", inherit: "RUSTUP_TOOLCHAIN"},
	{roots: "$CARGO_HOME ~/.cargo", show: "bin", hide: "credentials credentials.toml config config.toml", installs: "CARGO_INSTALL_ROOT="},

	// Java
	{roots: "$JAVA_HOME", marker: "bin/java", show: "bin lib conf jre jmods include release", hide: "conf/management/jmxremote.password", java: "."},
	{roots: "$MAVEN_HOME $M2_HOME /opt/maven /opt/apache-maven-*", marker: "bin/mvn", show: "bin boot lib conf/logging", hide: "conf/settings.xml"},
	{roots: "$SDKMAN_DIR ~/.sdkman", show: "candidates", hide: "candidates/maven/*/conf/settings.xml", java: "candidates/java/*"},

	// Any language
	{
		roots: "$MISE_DATA_DIR $XDG_DATA_HOME/mise", marker: "installs", show: "installs shims plugins", hide: under("installs", settings2) + " " + under("installs/python", condaSettings) + clones,
		java: "installs/java/*", rootVar: miseVar,
	},
	{
		roots: "$ASDF_DATA_DIR ~/.asdf", marker: "installs", show: "installs shims plugins bin lib libexec", hide: under("installs", settings2) + " " + under("installs/python", condaSettings) + clones,
		java: "installs/java/*", rootVar: "ASDF_DATA_DIR",
	},
	{roots: "~", show: ".tool-versions"},
	{
		roots:  "$CONDA_PREFIX $MAMBA_ROOT_PREFIX " + condaBases + " " + each(condaBases+" $MAMBA_ROOT_PREFIX ~/.conda", "/envs/*"),
		marker: "conda-meta", onPath: true, show: "bin sbin lib lib64 libexec include share ssl/cacert.pem go opt *-conda-linux-gnu",
		hide: "lib/node_modules/npm/npmrc opt/maven/conf/settings.xml", java: "lib/jvm",
	},
	{
		roots: "$HOMEBREW_PREFIX /home/linuxbrew/.linuxbrew ~/.linuxbrew", marker: "Cellar", show: "bin sbin lib include share opt Cellar",
		hide: "lib/node_modules/npm/npmrc Cellar/maven/*/libexec/conf/settings.xml", java: "Cellar/openjdk*/*/libexec",
	},
	{roots: "/opt/google/chrome", marker: "chrome", show: "."},
}

const (
	condaBases = "~/miniconda3 ~/miniforge3 ~/mambaforge ~/anaconda3 ~/micromamba /opt/conda"
	miseVar    = "MISE_DATA_DIR"
)

func under(dir, list string) string { return dir + "/" + strings.ReplaceAll(list, " ", " "+dir+"/") }

func each(list, suffix string) string { return strings.ReplaceAll(list, " ", suffix+" ") + suffix }
