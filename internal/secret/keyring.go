package secret

import (
	"context"
	"errors"

	"github.com/zalando/go-keyring"
)

// service is the attribute under which the Secret Service, or the Keychain, keeps room's items.
const service = "room"

var errNoKeyring = errors.New("no keyring answers in this session")

func keyringGet(ctx context.Context, name string) (Value, error) {
	value := new(string)
	return Value{value}, withKeyring(ctx, func() (err error) {
		*value, err = keyring.Get(service, name)
		return err
	})
}

func keyringSet(ctx context.Context, name string, value Value) error {
	return withKeyring(ctx, func() error { return keyring.Set(service, name, value.Reveal()) })
}

func keyringDelete(ctx context.Context, name string) error {
	err := withKeyring(ctx, func() error { return keyring.Delete(service, name) })
	if errors.Is(err, keyring.ErrNotFound) {
		return nil
	}
	return err
}
