package secret

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/godbus/dbus/v5"
)

// withKeyring calls f if the session has a keyring. The library would start a bus of its own where there is none, and
// it waits on a prompt for as long as that stays open.
func withKeyring(ctx context.Context, f func() error) error {
	const variable = "DBUS_SESSION_BUS_ADDRESS"
	if address := os.Getenv(variable); address == "" || address == "autolaunch:" {
		socket := filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "bus")
		if _, err := os.Stat(socket); err != nil || !filepath.IsAbs(socket) {
			return errNoKeyring
		}
		os.Setenv(variable, "unix:path="+dbus.EscapeBusAddressValue(socket))
	}
	done := make(chan error, 1)
	go func() {
		if _, err := dbus.SessionBus(); err != nil {
			done <- errNoKeyring
			return
		}
		err := f()
		if failure, ok := errors.AsType[dbus.Error](err); ok && failure.Name == "org.freedesktop.DBus.Error.ServiceUnknown" {
			err = errNoKeyring
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
