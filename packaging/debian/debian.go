// Package debian holds the control files and scripts of room's .deb.
package debian

import "embed"

// Files are under the names that they have in this folder. That of control is a template.
//
//go:embed control lintian-overrides postinst postrm triggers
var Files embed.FS
