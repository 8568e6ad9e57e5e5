package image

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/text"
)

// A Recipe says what to build.
type Recipe struct {
	Name       string
	Suite      string // Debian's; none means the host's
	Packages   []string
	Agents     []Agent
	NoCompiler bool
	Desktop    bool
	Output     string    // if set, the image is also written to this file
	Log        io.Writer // if set, it is shown the tools' own messages
}

// An Agent is a command, and the package on npm that has it.
type Agent struct{ Command, Package string }

var (
	basics   = []string{"apt", "git", "curl", "ca-certificates", "kmod", "mount", "procps", "less", "netbase"}
	compiler = []string{"gcc", "g++", "libc6-dev", "make"}
	desktop  = []string{"xserver-xorg-core", "xserver-xorg-input-evdev", "openbox", "xterm", "chromium", "fonts-dejavu-core"}
)

// finishing runs in mmdebstrap's namespaces, with the new root as its argument.
//
//go:embed finish.sh
var finishing string

// Build makes an image from Debian's packages, with mmdebstrap.
func (s Store) Build(ctx context.Context, r Recipe) (*Image, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	var output *os.File
	if r.Output != "" { // a mistake in it should not show only after minutes
		var err error
		if output, err = openUnnamed(r.Output); err != nil {
			return nil, err
		}
		defer output.Close()
	}
	w, err := s.newStaging()
	if err != nil {
		return nil, err
	}
	defer w.close()
	layer, err := w.bootstrap(ctx, r)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	config, content := r.config(layer.Digest), blob{layer.Size, func() (io.ReadCloser, error) { return os.Open(w.path("layer")) }}
	i, err := w.add(ctx, source{config, []blob{content}}, r.Name)
	if err != nil || output == nil {
		return i, err
	}
	file, err := content.open()
	if err == nil {
		defer file.Close()
		if err = writeLayout(output, config, layer, file); err == nil {
			err = giveName(output, r.Output)
		}
	}
	if err != nil {
		return nil, failure.Mark(fmt.Errorf("the image %s is made, and %s is not: %w; free some space, and build it again", r.Name, r.Output, err), failure.AdvisesSpace)
	}
	return i, nil
}

func (r Recipe) check() error {
	plain := regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]{0,100}$`)
	for _, name := range r.Packages {
		if !plain.MatchString(name) {
			return fmt.Errorf("bad --package %.80q: give the name of one of Debian's, as in python3", name)
		}
	}
	switch {
	case r.Suite != "" && !plain.MatchString(r.Suite):
		return fmt.Errorf("bad --suite %.80q: give one of Debian's, as in %s", r.Suite, fallbackSuite)
	case runtime.GOOS != "linux":
		return errors.New("machines and their images need Linux; on macOS use --boundary container with an OCI --image")
	case runtime.GOARCH != "amd64":
		return errors.New("machines and their images are only for x86-64; use --boundary gvisor")
	}
	const installBootstrap = "install it, as with sudo apt install mmdebstrap uidmap debian-archive-keyring, or use room image import"
	if err := needTool("mmdebstrap", errors.New("building an image needs mmdebstrap; "+installBootstrap)); err != nil {
		return err
	}
	if len(r.Agents) > 0 {
		if err := needTool("npm", errors.New("--agent needs npm, which fetches it; install npm, or drop the flag")); err != nil {
			return err
		}
	}
	return CheckName(r.Name)
}

// needTool returns missing if a program is not on PATH, and another error if a room could have chosen the one that is.
func needTool(name string, missing error) error {
	_, err := hostpath.Inherited().LookPath(name)
	if errors.Is(err, exec.ErrNotFound) {
		return missing
	}
	return err
}

func (r Recipe) commands() (commands []string) {
	for _, a := range r.Agents {
		commands = append(commands, a.Command)
	}
	return commands
}

func (r Recipe) config(layer v1.Hash) []byte {
	c := v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Created: v1.Time{Time: time.Now().UTC()}, RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{layer}}}
	c.Config.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	c.Config.Labels = map[string]string{agentsLabel: strings.Join(r.commands(), " ")}
	if r.Desktop {
		c.Config.Labels[desktopLabel] = "true"
	}
	data, _ := json.Marshal(c) // which cannot fail
	return data
}

// bootstrap writes the root as a tar file.
func (w *staging) bootstrap(ctx context.Context, r Recipe) (layer v1.Descriptor, err error) {
	packages := slices.Concat(basics, r.Packages)
	kernel := "linux-image-cloud-amd64"
	if !r.NoCompiler {
		packages = append(packages, compiler...)
	}
	if r.Desktop { // the cloud kernel has no graphics
		packages = append(packages, desktop...)
		kernel = "linux-image-amd64"
	}
	mode := "unshare"
	if os.Geteuid() == 0 {
		mode = "root"
	}
	args := []string{"--variant=essential", "--format=tar", "--mode=" + mode, "--dpkgopt=force-unsafe-io"}
	for _, dir := range []string{"doc", "man", "info", "locale"} {
		args = append(args, "--dpkgopt=path-exclude=/usr/share/"+dir+"/*")
	}
	args = append(args, "--dpkgopt=path-include=/usr/share/doc/*/copyright", "--dpkgopt=path-include=/usr/share/man/man?")
	if len(r.Agents) > 0 {
		// Their scripts run in the image, with no network, and never on the host.
		install := []string{"install", "--global", "--prefix", w.path("agents"), "--ignore-scripts", "--no-audit", "--no-fund", "--"}
		for _, a := range r.Agents {
			install = append(install, a.Package)
		}
		if err := r.run(tool(ctx, "npm", install...), "check npm's registry, or drop --agent"); err != nil {
			return layer, err
		}
		packages, args = append(packages, "nodejs"), append(args, "--customize-hook=sync-in "+text.Shell(w.path("agents"))+" /usr/local")
	}
	suite, sources := hostSources(ctx, r.Suite)
	cmd := tool(ctx, "mmdebstrap", slices.Concat(args, []string{"--include=" + strings.Join(packages, ","), `--customize-hook=sh -c "$ROOM_FINISH" finish "$1"`, suite, "-"}, sources)...)
	cmd.Env = slices.Concat(aptProxies(ctx), hostpath.Inherited().Environ(), []string{"ROOM_FINISH=" + finishing, "ROOM_KERNEL=" + kernel, "ROOM_AGENTS=" + strings.Join(r.commands(), " ")})
	out, err := os.Create(w.path("layer"))
	if err != nil {
		return layer, err
	}
	defer out.Close()
	cmd.Stdout = out
	if err := r.run(cmd, "check the names of packages, the network, the space in TMPDIR, and that you have newuidmap and ids in /etc/subuid"); err != nil {
		return layer, err
	}
	layer.MediaType = types.OCIUncompressedLayer
	layer.Digest, layer.Size, err = v1.SHA256(io.NewSectionReader(out, 0, 1<<62))
	return layer, err
}

// tool prepares a program that is interrupted as a terminal would, so that it clears its own files. Those may belong to ids that only it can use.
func tool(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := hostpath.Inherited().Command(ctx, name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel, cmd.WaitDelay = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }, time.Minute
	return cmd
}

func (r Recipe) run(cmd *exec.Cmd, fix string) error {
	var said strings.Builder
	cmd.Stderr = &said
	if r.Log != nil {
		cmd.Stderr = io.MultiWriter(&said, r.Log)
	}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s has failed (%s); %s", filepath.Base(cmd.Path), cmp.Or(firstError(said.String()), err.Error()), fix)
	}
	return nil
}

func firstError(log string) string {
	for line := range strings.Lines(log) {
		if strings.HasPrefix(line, "E: ") || strings.HasPrefix(line, "npm error") || strings.HasPrefix(line, "npm ERR!") {
			return fmt.Sprintf("%.300s", strings.TrimSpace(line))
		}
	}
	return ""
}
