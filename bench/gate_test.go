package bench

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// BenchmarkGate takes turns between a direct connection, room and, if it is on PATH, srt, the command of
// @anthropic-ai/sandbox-runtime. The mock answers only to the real token, which the two sandboxes must add.
func BenchmarkGate(b *testing.B) {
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
	type way struct{ name, command string }
	ways := []way{{"direct", "env"}, {"tunnel", "room run -q --env TOKEN --allow " + host}, {"secret", "room run -q --secret TOKEN@" + host}}
	if _, err := exec.LookPath("srt"); err == nil {
		ways = append(ways, way{"srt", "srt --settings " + u.Write("../srt.json", `{
			"network": {"allowedDomains": ["localhost"], "deniedDomains": [], "tlsTerminate": {}},
			"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
			"credentials": {"envVars": [{"name": "TOKEN", "mode": "mask", "injectHosts": ["localhost"]}]}}`) + " --"})
	}
	for _, version := range []string{"HTTP1", "HTTP2"} {
		b.Run(version, func(b *testing.B) {
			results := make([][3][]float64, len(ways))
			for b.Loop() {
				for i, way := range ways {
					out := u.Must(slices.Concat(strings.Fields(way.command), []string{"./load", fmt.Sprint("-h2=", version == "HTTP2"), "https://" + host})...)
					for j, field := range strings.Fields(out) {
						value, _ := strconv.ParseFloat(field, 64)
						results[i][j] = append(results[i][j], value)
					}
				}
			}
			b.ReportMetric(0, "ns/op")
			direct := results[0]
			b.ReportMetric(median(direct[0]), "direct-MB/s")
			b.ReportMetric(median(direct[1]), "direct-requests/s")
			b.ReportMetric(median(direct[2]), "direct-new-ms")
			for i, way := range ways[1:] {
				b.ReportMetric(median(results[i+1][0])/median(direct[0]), way.name+"-bulk")
				b.ReportMetric(median(results[i+1][1])/median(direct[1]), way.name+"-requests")
				b.ReportMetric(median(results[i+1][2])-median(direct[2]), way.name+"-added-ms")
			}
		})
	}
}
