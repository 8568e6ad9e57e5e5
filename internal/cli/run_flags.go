package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/room"
)

// runFlags gives a command the flags of run. The result checks them, and fills in the rest of the options.
func runFlags(cmd *cobra.Command, o *room.Options) (read func() error) {
	var nested, clipboard bool
	var from string
	flags := cmd.Flags()
	flags.StringArrayVar(&o.Allow, "allow", nil, "let the room reach `RULE`")
	flags.StringArrayVar(&o.Deny, "deny", nil, "refuse `RULE`, whatever allows it")
	flags.StringArrayVar(&o.Secrets, "secret", nil, "use the secret `NAME` of your configuration, or with VAR@RULE send $VAR as a bearer token on RULE")
	flags.StringVar(&o.Stack, "stack", "", "the `STACK` of a new room: daily (the default), stranger for code that you do not trust, or secret to have every request seen and every grant expire")
	flags.StringArrayVar(&o.ConnectTo, "connect-to", nil, "with `HOST:PORT=ADDR:PORT`, send a name to another address; allows nothing")
	flags.StringArrayVar(&o.Env, "env", nil, "pass `VAR[=VALUE]` into the room")
	flags.StringArrayVar(&o.Mounts, "mount", nil, "show `SRC[:DST][:rw]` of the host in the room, read-only unless :rw; sockets in it work")
	flags.StringArrayVar(&o.Include, "include", nil, "bring in ignored or secret files that match `GLOB`, as they are")
	flags.StringArrayVar(&o.Hide, "hide", nil, "keep untracked files that match `GLOB` out of the room")
	flags.StringVar(&o.Boundary, "boundary", "", "the `KIND` of wall: "+strings.Replace(strings.Join(all.Names(), ", "), ",", " (the default),", 1))
	flags.StringVar(&o.Image, "image", "", "run in `IMAGE`, not over the host's tools: an OCI one for container, gvisor and kubernetes, one of room image ls for microvm and vm")
	flags.StringVar(&o.VMM, "vmm", "", "the microvm boundary's `MONITOR`: qemu (the default), or, not yet run on real hardware, "+strings.Join(all.VMMs()[1:], ", "))
	flags.StringVar(&o.Disk, "disk", "", "give a virtual machine or a pod a disk of `SIZE`, not 32G; it takes only the space that is used")
	flags.BoolVar(&o.Desktop, "desktop", false, "give the vm boundary a screen, over VNC on a private socket")
	flags.StringVar(&o.Engine, "engine", "", "the container boundary's `ENGINE`: podman (the default), or docker")
	flags.StringVar(&o.Runtime, "runtime", "", "the container engine's OCI `RUNTIME`, such as kata, or a pod's RuntimeClass")
	flags.StringVar(&o.Namespace, "namespace", "", "make the kubernetes boundary's pod in the namespace `NAME`, not that of kubectl's context")
	flags.StringVar(&o.CarrierImage, "carrier-image", "", "bring room into a pod by the shell of `IMAGE`, not that of --image")
	flags.StringVar(&o.Workspace, "workspace", "", "the `MODE` of a new room: copy (the default), overlay, or direct for edits that land in the project")
	flags.StringVar(&from, "from", "", "start from the commit `REF`, and stay there until the room is applied")
	flags.BoolVar(&o.CopyIgnored, "copy-ignored", false, "copy large ignored folders too, so that every folder can be renamed")
	flags.BoolVar(&nested, "nested", os.Geteuid() != 0 && !all.Traits(all.Default).InPlace, "let the command make sandboxes of its own (never as root, or in a direct room)")
	flags.BoolVar(&clipboard, "clipboard", false, "let the command set your clipboard through the terminal; it can never read it")
	flags.BoolVarP(&o.Detach, "detach", "d", false, "run in the background, on a terminal that room attach shows")
	flags.BoolVar(&o.Ask, "ask", false, "hold what no rule allows for an answer in room watch")
	flags.StringArrayVar(&o.Publish, "publish", nil, "with `[HOSTPORT:]PORT`, let the host's loopback reach a port of the room")
	flags.StringArrayVar(&o.HostPorts, "host-port", nil, "let the room reach `PORT` on the host's loopback")
	flags.StringVar(&o.Timeout, "timeout", "", "end the command after `TIME`, as in 30m, with status 124")
	flags.StringVar(&o.Memory, "memory", "", "limit the room to `SIZE` of memory, as in 4G")
	flags.StringVar(&o.CPUs, "cpus", "", "limit the room to the time of `N` processors")
	flags.StringVar(&o.Pids, "pids", "", "limit the room to `N` processes and threads")
	flags.BoolVar(&o.Remove, "rm", false, "use a throwaway room; with -n, remove that room at the end")
	for _, name := range []string{"vmm", "disk", "desktop"} {
		flags.Lookup(name).Hidden = posix.Mac // which has no machines
	}
	return func() error {
		if cmd.Flags().Changed("stack") && o.Stack == "" {
			return errors.New("--stack is empty; use daily, stranger or secret")
		}
		if cmd.Flags().Changed("nested") {
			o.Nested = &nested
		}
		if cmd.Flags().Changed("clipboard") {
			o.Clipboard = &clipboard
		}
		o.NoAsk, o.NoCopyIgnored = cmd.Flags().Changed("ask") && !o.Ask, cmd.Flags().Changed("copy-ignored") && !o.CopyIgnored
		if cmd.Flags().Changed("from") {
			o.From = &from
		}
		if cmd.Flags().Changed("workspace") && o.Workspace == "" {
			return errors.New("--workspace is empty; use copy, overlay or direct")
		}
		for _, flag := range []string{"boundary", "image", "engine", "runtime", "vmm", "namespace", "carrier-image"} {
			if f := cmd.Flags().Lookup(flag); f.Changed && f.Value.String() == "" {
				return fmt.Errorf("--%s is empty; name one, or drop the flag", flag)
			}
		}
		for _, flag := range []string{"memory", "cpus", "pids", "timeout", "disk"} {
			if f := cmd.Flags().Lookup(flag); f.Changed && f.Value.String() == "" {
				return fmt.Errorf("--%s is empty; give a limit, or drop the flag", flag)
			}
		}
		return nil
	}
}

// nameForStack gives a stack with a ceiling a room of its own.
func (a *app) nameForStack(cmd *cobra.Command, o room.Options) {
	if (o.Stack == string(policy.Secret) || o.Stack == string(policy.Stranger)) && !cmd.Flags().Changed("name") {
		a.Name = o.Stack
	}
}
