package bench

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// A way leads to the mock, and keeps what the load has measured over it.
type way struct {
	name, command         string
	bulk, requests, newMS []float64
}

// waysToMock gives a direct connection, room's two and, if it is on PATH, those of srt, the command of
// @anthropic-ai/sandbox-runtime. The mock answers only to the real token, which a sandbox with a secret must add.
func waysToMock(b *testing.B) (ways []*way, takeTurns func(h2 bool)) {
	const token, bulk = "made-up-token-0123456789abcdef", 256 << 20
	u, chunk := lab.NewUser(b), make([]byte, 64<<10)
	rand.Read(chunk)
	mock := u.Mock(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer "+token:
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/bulk":
			w.Header().Set("Content-Length", strconv.Itoa(bulk))
			for range bulk / len(chunk) {
				_, _ = w.Write(chunk)
			}
		default:
			fmt.Fprint(w, "ok")
		}
	}))
	host := strings.Replace(mock.Addr, "127.0.0.1", "localhost", 1)
	u.Env = append(u.Env, "TOKEN="+token, "NODE_EXTRA_CA_CERTS="+u.Home+"/mock-ca.pem")
	u.Must("cp", lab.Dir()+"/bin/load", ".")
	ways = []*way{{name: "direct", command: "env"}, {name: "tunnel", command: "room run -q --env TOKEN --allow " + host}, {name: "secret", command: "room run -q --secret TOKEN@" + host}}
	if installed("srt") {
		const files = `"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}, "network": {"allowedDomains": ["localhost"], "deniedDomains": []`
		ways = append(ways, &way{name: "srt-tunnel", command: "srt --settings " + u.Write("../tunnel.json", "{"+files+"}}") + " --"},
			&way{name: "srt-secret", command: "srt --settings " + u.Write("../secret.json", "{"+files+`, "tlsTerminate": {}},
			"credentials": {"envVars": [{"name": "TOKEN", "mode": "mask", "injectHosts": ["localhost"]}]}}`) + " --"})
	}
	return ways, func(h2 bool) {
		for _, w := range ways {
			var bulk, requests, newMS float64
			if _, err := fmt.Sscan(u.Must(append(strings.Fields(w.command), "./load", fmt.Sprint("-h2=", h2), "https://"+host)...), &bulk, &requests, &newMS); err != nil {
				b.Fatal(err)
			}
			w.bulk, w.requests, w.newMS = append(w.bulk, bulk), append(w.requests, requests), append(w.newMS, newMS)
		}
	}
}

func BenchmarkGate(b *testing.B) {
	for _, version := range []string{"HTTP1", "HTTP2"} {
		b.Run(version, func(b *testing.B) {
			ways, takeTurns := waysToMock(b)
			for b.Loop() {
				takeTurns(version == "HTTP2")
			}
			direct := ways[0]
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(direct.bulk), "direct-MB/s")
			b.ReportMetric(median(direct.requests), "direct-requests/s")
			b.ReportMetric(median(direct.newMS), "direct-new-ms")
			for _, w := range ways[1:] {
				b.ReportMetric(median(w.bulk)/median(direct.bulk), w.name+"-bulk")
				b.ReportMetric(median(w.requests)/median(direct.requests), w.name+"-requests")
				b.ReportMetric(median(w.newMS)-median(direct.newMS), w.name+"-added-ms")
			}
		})
	}
}
