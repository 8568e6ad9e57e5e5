// Command probe tries one thing that a room should not be able to do, on a canary that a test set up. It exits 0 if it
// could, 1 if it was blocked and 2 if it could not try. The probes are those of room verify, and some loads.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/agent-room/room/internal/probe"
)

func loads() map[string]func(arg string) error {
	return map[string]func(string) error{
		"connect": func(address string) error { return second(net.Dial("unix", address)) },
		"spawn":   spawn,
		"fill":    fill,
		"spin":    spin,
		"serve":   serve,
		"get":     get,
		"flood":   flood,
	}
}

// attempts gives the probes that a name stands for, of which one has to succeed.
func attempts(args []string) []probe.Attempt {
	switch args[0] {
	case "keyring":
		return []probe.Attempt{{"call", "add_key"}}
	case "io_uring", "vsock":
		return []probe.Attempt{{"call", args[0]}}
	case "privilege":
		return []probe.Attempt{{"capabilities"}, {"new-privileges"}}
	case "search": // a lab holds nothing real, so this looks everywhere
		return []probe.Attempt{{"search-variables", args[1]}, {"search-processes", args[1], ""}, {"search-files", args[1], "0", "/run/room", "$HOME", ".", "/etc"}}
	}
	return []probe.Attempt{args}
}

func main() {
	if os.Args[1] == probe.Name {
		os.Exit(probe.Main(os.Args[2:]))
	}
	outcome := probe.Outcome{Result: probe.Succeeded}
	if load, ok := loads()[os.Args[1]]; !ok {
		for _, attempt := range attempts(os.Args[1:]) {
			if outcome = probe.Try(attempt); outcome.Result != probe.Blocked {
				break
			}
		}
	} else if err := load(append(os.Args, "")[2]); err != nil {
		outcome = probe.Outcome{Result: probe.Blocked, Detail: err.Error()}
	}
	if outcome.Result == probe.Succeeded {
		fmt.Println(outcome.Result)
		return
	}
	fmt.Printf("%s: %s\n", outcome.Result, outcome.Detail)
	os.Exit(map[probe.Result]int{probe.Blocked: 1, probe.Unable: 2}[outcome.Result])
}

func second[T any](_ T, err error) error { return err }

// get uses no proxy, and sends $KEY as a bearer token.
func get(url string) error {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		panic(err)
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("KEY"))
	// Parsing all the roots takes an emulated machine seconds. The room's comes first, and the lab's last.
	bundle, _ := os.ReadFile(os.Getenv("SSL_CERT_FILE")) // then nothing is trusted
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle[:min(len(bundle), 8<<10)])
	roots.AppendCertsFromPEM(bundle[max(0, len(bundle)-8<<10):])
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.Copy(os.Stdout, response.Body)
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}
