package lab

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	imagesVar  = "ROOM_IMAGES"
	noImageVar = "ROOM_LAB_NO_IMAGE" // why there is none

	archiveName = "default.tar" // in the store
)

// MachineImage gives the lab a store whose default image is a small one from room image build. That is made once, in
// the user's cache, and again when the way of building changes. It comes after Build of the product.
func MachineImage(dir string) ([]string, error) {
	store := filepath.Join(dir, "images")
	cached, err := cachedImages(dir)
	if err == nil && exec.Command("cp", "-al", cached, store).Run() != nil {
		remove(store)
		err = exec.Command("cp", "-a", cached, store).Run()
	}
	if err != nil {
		return []string{fmt.Sprint(noImageVar, "=", err)}, nil
	}
	return []string{imagesVar + "=" + store}, nil
}

func cachedImages(dir string) (string, error) {
	if testing.Short() {
		return "", errors.New("-short builds none")
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", err
	}
	command := []string{"image", "build", "-q", "--no-compiler", "--package", "bubblewrap"}
	recipe := fmt.Append(nil, command)
	for _, name := range []string{"build.go", "finish.sh", "convert.go", "kernel.go"} {
		source, _ := os.ReadFile(filepath.Join(string(bytes.TrimSpace(module)), "internal/image", name))
		recipe = append(recipe, source...)
	}
	cache = filepath.Join(cache, "room-tests/images")
	store := filepath.Join(cache, fmt.Sprintf("%.6x", sha256.Sum256(recipe)))
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(cache) // packages are tested side by side
	if err != nil {
		return "", err
	}
	defer lock.Close()
	_ = unix.Flock(int(lock.Fd()), unix.LOCK_EX)
	if _, err := os.Stat(filepath.Join(store, archiveName)); err == nil {
		return store, nil
	}
	earlier, _ := filepath.Glob(cache + "/*")
	for _, old := range earlier {
		remove(old)
	}
	if err := os.Mkdir(store, 0o755); err != nil {
		return "", err
	}
	build := exec.Command(dir+"/bin/room", append(command, "--output", filepath.Join(store, archiveName))...)
	build.Env = append(os.Environ(), imagesVar+"="+store, "HOME="+dir+"/home", "XDG_STATE_HOME=")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s", bytes.TrimSpace(output))
	}
	return store, nil
}

// Images is the folder of the lab's store, or "". All users share it, so that a machine boots once.
func Images() string { return os.Getenv(imagesVar) }

// NeedMachine ends a test that cannot boot one, as Missing does.
func NeedMachine(t testing.TB) {
	t.Helper()
	Need(t, "qemu-system-x86_64")
	needImage(t)
}

func needImage(t testing.TB) {
	t.Helper()
	if Images() == "" {
		Missing(t, "there is no image: "+os.Getenv(noImageVar))
	}
}
