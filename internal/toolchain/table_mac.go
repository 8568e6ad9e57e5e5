//go:build darwin || asmac

package toolchain

func init() {
	layouts = append(layouts, layout{
		roots: "$HOMEBREW_PREFIX /opt/homebrew /usr/local", marker: "Cellar",
		show:    "bin sbin lib include share opt Cellar Caskroom Frameworks etc/ca-certificates etc/openssl*/cert.pem etc/openssl*/openssl.cnf",
		filters: homebrew,
	})
}
