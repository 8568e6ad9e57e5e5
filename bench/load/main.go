// Command load measures the way to the benchmark's mock from wherever it runs. It prints megabytes a second in
// bulk, requests a second on one connection, and the median milliseconds of a request on a new connection.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"
)

func main() {
	h2 := flag.Bool("h2", false, "speak HTTP/2")
	flag.Parse()
	transport := &http.Transport{ForceAttemptHTTP2: *h2, DisableCompression: true, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(true)
	transport.Protocols.SetHTTP2(*h2)
	if proxy, err := url.Parse(os.Getenv("HTTPS_PROXY")); err == nil && proxy.Host != "" { // even for localhost
		transport.Proxy = http.ProxyURL(proxy)
		await(proxy.Host)
	}
	get := func(path string) int64 {
		request, _ := http.NewRequest(http.MethodGet, flag.Arg(0)+path, nil)
		request.Header.Set("Authorization", "Bearer "+os.Getenv("TOKEN"))
		response, err := transport.RoundTrip(request)
		if err != nil {
			log.Fatal(err)
		}
		defer response.Body.Close()
		n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, buffer)
		if err != nil || response.StatusCode != http.StatusOK {
			log.Fatal(response.Status, err)
		}
		return n
	}
	get("/")

	start := time.Now()
	megabytes := float64(get("/bulk")) / 1e6 / time.Since(start).Seconds()

	requests := 0
	for start = time.Now(); time.Since(start) < time.Second/2; requests++ {
		get("/")
	}
	rate := float64(requests) / time.Since(start).Seconds()

	var times []time.Duration
	for range 51 {
		transport.CloseIdleConnections()
		start = time.Now()
		get("/")
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	fmt.Println(megabytes, rate, times[len(times)/2].Seconds()*1000)
}

var buffer = make([]byte, 64<<10)

// await gives a proxy a moment to listen, since srt starts the command without waiting for its own.
func await(address string) {
	for range 100 {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}
