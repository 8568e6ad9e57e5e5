package image

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// Pull adds a registry's image, with the user's proxy, roots and logins from docker login or podman login.
func (s Store) Pull(ctx context.Context, reference, as string) (*Image, error) {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return nil, fmt.Errorf("%.200q is no reference of an image; write one like registry.example.com/team/tools:1", reference)
	} else if err := CheckName(as); err != nil {
		return nil, err
	}
	src, err := fetch(ctx, ref)
	if err != nil {
		fix := "check the name, your network and HTTPS_PROXY"
		if refusal, ok := errors.AsType[*transport.Error](err); ok && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden) {
			fix = "check the name, or log in with podman login or docker login"
		}
		return nil, fmt.Errorf("cannot pull %s: %.400v; %s", reference, err, fix) //nolint:errorlint // the registry chooses its length
	}
	w, err := s.newStaging()
	if err != nil {
		return nil, err
	}
	defer w.close()
	i, err := w.add(ctx, src, as)
	if err != nil {
		return nil, fmt.Errorf("cannot pull %s: %w", reference, err)
	}
	return i, nil
}

func fetch(ctx context.Context, ref name.Reference) (src source, err error) {
	image, err := remote.Image(ref, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	if err != nil {
		return src, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return src, err
	} else if size := manifest.Config.Size; size < 0 || size > largestJSON {
		return src, fmt.Errorf("its configuration is over the limit of %d bytes", largestJSON)
	}
	for _, d := range manifest.Layers {
		if len(d.URLs) > 0 {
			return src, errors.New("it has a layer that is not in the registry")
		}
		layer, err := image.LayerByDigest(d.Digest)
		if err != nil {
			return src, err
		}
		src.layers = append(src.layers, blob{d.Size, layer.Compressed})
	}
	src.config, err = image.RawConfigFile()
	return src, err
}
