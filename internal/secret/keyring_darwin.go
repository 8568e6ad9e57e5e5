package secret

import "context"

// withKeyring calls f, which reaches the login Keychain through /usr/bin/security and gives it values on standard input.
// That waits on a prompt for as long as one stays open.
func withKeyring(ctx context.Context, f func() error) error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
